"""What a project says of its own builds, in `[tool.cibuildwheel]` and in PEP 725's `[external]`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.markers import Marker

from builder.errors import FailedError
from builder.pipeline.drivers.project_settings.installs import Installs
from builder.pipeline.drivers.project_settings.reader import SettingsReader
from builder.pipeline.environment.project import project_in
from builder.recipe.changes import RecipeChange

_AS_UPSTREAM = "as in the project's [tool.cibuildwheel]"
_WIDE_BLAS = re.compile(r"(?i:ilp64|interface64)")
"""Code for a BLAS with 64-bit integers links against a distribution's too, and then gives wrong results."""
# A path or a command is of upstream's machines, and so is a flag for their CPU or their BLAS.
_NOT_PORTABLE = re.compile(rf"[/$`{{]|(^|[\s=])-m[a-z]|(?i:x86|amd64|avx|\bsse)|{_WIDE_BLAS.pattern}")
_EXTERNAL = re.compile(r"(?:dep|pkg):(generic|virtual/\w+)/([\w.+-]+)")
_COMPILERS = {"fortran": "gfortran", "go": "go"}


@dataclass(frozen=True)
class OwnSettings:
    external: tuple[tuple[str, str], ...] = ()
    """Each one's kind, as packages.toml has it, and its name."""
    apt: tuple[str, ...] = ()
    dnf: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    """What its scripts install with pip."""
    config_settings: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    uses_setuptools: bool = False
    uses_setuptools_rust: bool = False

    def config_changes(self) -> Iterator[RecipeChange]:
        for key, values in self.config_settings.items():
            if any(map(_NOT_PORTABLE.search, values)):
                continue
            for value in values:
                location = ("build", "config-settings", key)
                yield RecipeChange(location, value, _AS_UPSTREAM, len(values) > 1, doubted_by=("build",))

    def environment_changes(self) -> Iterator[RecipeChange]:
        """Many a project compiles its modules only when a variable says so, or when it finds Cython."""
        for name, value in self.variables.items():
            if not (_NOT_PORTABLE.search(value) or _WIDE_BLAS.search(name)):
                yield RecipeChange(("env", name), value, _AS_UPSTREAM, doubted_by=("build",))
        for text in self.requirements:
            yield RecipeChange(("build", "requires"), text, _AS_UPSTREAM, True, doubted_by=("requirements",))


def read_own_settings(root: Path, subdir: str, python: str) -> OwnSettings:
    """These are only hints, so a table that cannot be read gives none."""
    found = OwnSettings()
    with suppress(FailedError, ValueError):
        project = project_in(root, subdir)
        found = OwnSettings(
            external=tuple(_external(project.document.get("external"))),
            uses_setuptools=project.backend.startswith("setuptools"),
            uses_setuptools_rust=any(
                re.match(r"(?i)setuptools[-_]rust\b", each) for each in project.requires
            ),
        )
        settings = SettingsReader(project, {}).settings(python)
        installs = Installs(project).scan(settings.before_all, settings.before_build)
        found = replace(
            found,
            apt=(*installs.packages["apt"], *installs.optional_packages),
            dnf=(*installs.packages["dnf"], *installs.optional_packages),
            requirements=tuple(installs.requirements),
            config_settings=settings.backend_settings,
            variables=settings.variables,
        )
    return found


def _external(table: object) -> Iterator[tuple[str, str]]:
    for key, kind in (("build-requires", "programs"), ("host-requires", "libraries")):
        entries = table.get(key) if isinstance(table, dict) else None
        if not isinstance(entries, list):
            continue
        for entry in entries:
            if not (found := _EXTERNAL.match(str(entry))) or _is_for_another_system(str(entry)):
                continue
            if found[1] != "virtual/compiler":
                yield kind, found[2].upper() if found[1] == "virtual/interface" else found[2]
            elif found[2] in _COMPILERS:
                yield "programs", _COMPILERS[found[2]]


def _is_for_another_system(entry: str) -> bool:
    marker = entry.partition(";")[2]
    return bool(marker.strip()) and not Marker(marker).evaluate({"platform_machine": "riscv64"})
