"""The tests that every wheel gets: its modules import, its libraries load and its programs start."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from builder.containers.engine.container import GUEST
from builder.containers.job_folder import INBOX, JobFolder
from builder.pipeline.environment.installed_wheel import InstalledWheel, LinkedFile
from builder.pipeline.environment.variables import VENV
from builder.recipe.model import PinnedRecipe
from builder.wheel.audit import allowed_libraries

Execute = Callable[[str, Sequence[str]], str]
"""Runs a command on the test machine under this description, and returns its output. Raises if it fails."""


@dataclass(frozen=True)
class LoadingTests:
    recipe: PinnedRecipe
    wheel: InstalledWheel
    folder: JobFolder
    execute: Execute

    def run(self, listed: Sequence[str], *, has_script: bool) -> list[str]:
        """Returns what a pass leaves unproved."""
        extensions = self.wheel.extension_modules
        modules = listed or list(extensions) or [name for name in self.wheel.outermost if "." not in name]
        imports = self._import(modules, required=bool(listed))
        imported = [file for name, file in extensions.items() if imports.get(name) == "ok"]
        checks = self._check([file for file in self.wheel.roots if file not in imported])
        notes = list(_lacking(imports))
        notes += [
            f"{name} is {said}" for name, said in checks.items() if said.startswith(("not ", "excused"))
        ]
        # A package that the recipe lists may well import its extension modules, or call its libraries.
        may_have_run = has_script or imported or (listed and extensions) or "started" in checks.values()
        if self.wheel.has_native_code and not may_have_run:
            loaded = ", beyond being loaded" if "loaded" in checks.values() else ""
            notes.append(f"none of the wheel's native code ran{loaded}; call it in test.run")
        return notes

    def _import(self, modules: Sequence[str], *, required: bool) -> dict[str, str]:
        own = [self.recipe.canonical_name.replace("-", "_")]
        own += [name.lower().lstrip("_").replace(".", "_") for name in self.wheel.outermost]
        plan = {"modules": modules, "required": required, "own": [name for name in own if name]}
        output = self._script("imports", "the import test", plan) if modules else ""
        return dict(re.findall(r"import (\S+): (ok|needs \S+)$", output, re.MULTILINE))

    def _check(self, files: Sequence[LinkedFile]) -> dict[str, str]:
        described = [
            {
                "path": f"{VENV}/{file.path}",
                "name": file.name,
                "is_program": file.is_program,
                "lent": sorted(self.wheel.lent_to(file)),
                "excuse": self._excuse(file),
            }
            for file in files
        ]
        folders = sorted({f"{VENV}/{file.path.parent}" for file in self.wheel.linked if not file.is_program})
        plan = {"files": described, "folders": folders, "waived": list(self.recipe.audit.allow)}
        output = self._script("binaries", "the test of libraries and programs", plan) if files else ""
        return dict(re.findall(r"check (.+?): (.+)$", output, re.MULTILINE))

    def _excuse(self, file: LinkedFile) -> str | None:
        for glob, reason in self.recipe.test.may_fail.items():
            if fnmatchcase(file.name, glob) or fnmatchcase(file.path.name, glob):
                return " ".join(reason.split())
        return None

    def _script(self, name: str, what: str, plan: dict[str, object]) -> str:
        allowed = [*sorted(allowed_libraries()), *self.recipe.repair.exclude]
        (self.folder.inbox / f"{name}.json").write_text(json.dumps(plan | {"allowed": allowed}))
        script = f"{GUEST.target}/{name}.py"
        return self.execute(what, [f"{VENV}/bin/python", "-B", script, f"{INBOX}/{name}.json"])


def _lacking(imports: dict[str, str]) -> Iterator[str]:
    for outcome in sorted(set(imports.values()) - {"ok"}):
        modules = ", ".join(module for module in imports if imports[module] == outcome)
        yield f"importing {modules} {outcome}, which the wheel does not require; add it to test.requires"
