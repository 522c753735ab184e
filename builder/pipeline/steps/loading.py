"""The tests that every wheel gets: its modules import, its libraries load and its programs start."""

import marshal
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from builder.containers.engine.container import GUEST, CommandError
from builder.pipeline.environment.installed_wheel import InstalledWheel, LinkedFile
from builder.pipeline.environment.variables import VENV
from builder.pipeline.testbed import TestBed
from builder.recipe.model import PinnedRecipe, reason_matching
from builder.wheel.audit import allowed_libraries

_VERDICT = re.compile(rb"(?:import \S{1,1000}|check .{1,1000}?): .{1,4000}\n")
_REFUSAL = re.compile(r"import (\S+): refused with (.*)$", re.MULTILINE)
_GIL = re.compile(r"import (\S+): turned the GIL on$", re.MULTILINE)
_ANY_CPYTHON = 4
"""The version of marshal's format that every CPython since 3.4 reads."""
_LONGEST_VERDICT = 8 << 10
_KEPT_VERDICTS = 16 << 20


@dataclass
class Verdicts:
    """The lines in which the scripts say how each module and file did, out of all that the wheel prints."""

    _found: bytearray = field(default_factory=bytearray)
    _unfinished: bytes = b""

    def take(self, chunk: bytes) -> None:
        lines, line_end, rest = (self._unfinished + chunk).rpartition(b"\n")
        self._unfinished = rest[-_LONGEST_VERDICT:]
        if b"import " in lines or b"check " in lines:
            self._found += b"".join(_VERDICT.findall(lines + line_end))
            del self._found[:-_KEPT_VERDICTS]

    @property
    def text(self) -> str:
        return self._found.decode(errors="replace")

    @property
    def refusals(self) -> dict[str, str]:
        """The words with which each module refuses to be imported, for those that do."""
        return dict(_REFUSAL.findall(self.text))

    @property
    def turned_gil_on(self) -> list[str]:
        return _GIL.findall(self.text)

    @property
    def imports(self) -> dict[str, str]:
        return dict(re.findall(r"import (\S+): (ok|needs \S+|refused with .*)$", self.text, re.MULTILINE))


class ImportJudge(Protocol):
    """Upstream's wheel, asked about what is odd in the imports of ours."""

    def refusals(self, ours: dict[str, str]) -> dict[str, str]: ...

    def note_on_the_gil(self, module: str) -> str:
        """Raises an error if upstream's `module` does without the GIL."""


@dataclass(frozen=True)
class LoadingTests:
    recipe: PinnedRecipe
    wheel: InstalledWheel
    bed: TestBed
    judge: ImportJudge

    def run(self, listed: Sequence[str], *, more_will_run: bool) -> list[str]:
        """Returns what a pass leaves unproved."""
        extensions = self.wheel.extension_modules
        modules = listed or list(extensions) or [name for name in self.wheel.outermost if "." not in name]
        verdicts = self._import(modules, required=bool(listed))
        imports = verdicts.imports
        imported = [file for name, file in extensions.items() if imports.get(name) == "ok"]
        checks = self._check([file for file in self.wheel.roots if file not in imported])
        notes = [*_not_imported(imports), *map(self.judge.note_on_the_gil, verdicts.turned_gil_on)]
        notes += [
            f"{name} is {said}" for name, said in checks.items() if said.startswith(("not ", "excused"))
        ]
        if self.recipe.repair.exclude and (sonames := self.wheel.needs_from_outside - allowed_libraries()):
            notes.append(f"it needs {', '.join(sorted(sonames))}, which users must install")
        # A package that the recipe lists may well import its extension modules, or call its libraries.
        may_have_run = more_will_run or imported or (listed and extensions) or "started" in checks.values()
        if self.wheel.has_native_code and not may_have_run:
            loaded = ", beyond being loaded" if "loaded" in checks.values() else ""
            notes.append(f"none of the wheel's native code ran{loaded}; call it in test.run")
        return notes

    def try_imports(self, modules: Sequence[str]) -> Verdicts:
        """Whatever comes of them."""
        verdicts = Verdicts()
        with suppress(CommandError):
            self._script("imports", "the import test", self._plan(modules, required=False), verdicts)
        return verdicts

    def _plan(self, modules: Sequence[str], *, required: bool) -> dict[str, object]:
        own = [self.recipe.canonical_name.replace("-", "_")]
        own += [name.lower().lstrip("_").replace(".", "_") for name in self.wheel.outermost]
        return {"modules": modules, "required": required, "own": [name for name in own if name]}

    def _import(self, modules: Sequence[str], *, required: bool) -> Verdicts:
        verdicts = Verdicts()
        try:
            if modules:
                self._script("imports", "the import test", self._plan(modules, required=required), verdicts)
        except CommandError:
            if required or not self._is_excused(verdicts):
                raise
        return verdicts

    def _is_excused(self, verdicts: Verdicts) -> bool:
        """Whether every module that failed refuses this machine, as it does in upstream's wheel."""
        refusals = verdicts.refusals
        failures = set(re.findall(r"import (\S+): failed \((.*)\)$", verdicts.text, re.MULTILINE))
        # The other modules of a package that refuses are not tried, and fail for the same cause.
        causes = {(module.partition(".")[0], cause) for module, cause in failures if module in refusals}
        has_others = any((module.partition(".")[0], cause) not in causes for module, cause in failures)
        return bool(refusals) and not has_others and self.judge.refusals(refusals) == refusals

    def _check(self, files: Sequence[LinkedFile]) -> dict[str, str]:
        audit = self.recipe.audit
        described = [
            {
                "path": f"{VENV}/{file.path}",
                "name": file.name,
                "is_program": file.is_program,
                "lent": sorted(self.wheel.lent_to(file)),
                "excuse": reason_matching(self.recipe.test.may_fail, file.name, file.path.name),
                "waived": [rule for rule in audit.allow if audit.waiver(rule, file.name)],
            }
            for file in files
        ]
        folders = sorted({f"{VENV}/{file.path.parent}" for file in self.wheel.linked if not file.is_program})
        plan = {"files": described, "folders": folders}
        verdicts = Verdicts()
        if files:
            self._script("binaries", "the test of libraries and programs", plan, verdicts)
        return dict(re.findall(r"check (.+?): (.+)$", verdicts.text, re.MULTILINE))

    def _script(self, name: str, what: str, plan: Mapping[str, object], verdicts: Verdicts) -> None:
        allowed = [*sorted(allowed_libraries()), *self.recipe.repair.exclude]
        plan_file = self.bed.hand_over(marshal.dumps({**plan, "allowed": allowed}, _ANY_CPYTHON))
        script = f"{GUEST.target}/testing/{name}.py"

        def sink(chunk: bytes) -> None:
            self.bed.log.write(chunk)
            verdicts.take(chunk)

        self.bed.execute(what, [f"{VENV}/bin/python", "-B", script, plan_file], sink)


def _not_imported(imports: dict[str, str]) -> Iterator[str]:
    for outcome in sorted(set(imports.values()) - {"ok"}):
        modules = ", ".join(module for module in imports if imports[module] == outcome)
        if outcome.startswith("needs"):
            yield f"importing {modules} {outcome}, which the wheel does not require; add it to test.requires"
        else:
            words = outcome.removeprefix("refused with ")
            yield f"importing {modules} is refused, as in upstream's wheel: {words}"
