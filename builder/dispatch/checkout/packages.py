"""From what a project's scripts install to the fields of its recipe."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from builder.errors import FailedError
from builder.image_kinds import kind_of
from builder.pipeline.drivers.project_settings.installs import Installs
from builder.sources.debian_index import DebianIndex
from builder.sources.debian_packages import debian_name_of
from builder.sources.index.candidates import ALL, CandidateFinder, Restrictions
from builder.sources.index.needs import parse_requirements
from builder.sources.index.resolve import choose
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import usual_target
from builder.workspace import Workspace


@dataclass(frozen=True)
class TranslatedPackages:
    section: dict[str, list[str]]
    """For `system-packages`."""
    lacking: list[str] = field(default_factory=list)
    """The packages of dnf that the built-in image has nothing for."""
    passed_over: list[str] = field(default_factory=list)
    """The same, where the script would go on without them."""


def packages_of(found: Sequence[Installs], image: str, debian: DebianIndex) -> TranslatedPackages:
    apt: list[str] = []
    dnf: list[str] = []
    optional: list[str] = []
    for installs in found:
        apt += installs.packages["apt"]
        dnf += installs.packages["dnf"]
        optional += installs.optional_packages
    if kind_of(image).package_manager != "apt":
        return TranslatedPackages(_section(apt=apt, dnf=dnf, optional=optional))

    # A script that also installs with apt has done the translating itself.
    required, lacking = _translated(() if apt else dnf, debian)
    tried, passed_over = _translated(optional, debian)
    return TranslatedPackages(_section(apt=[*apt, *required, *tried], dnf=dnf), lacking, passed_over)


def _translated(dnf_names: Iterable[str], debian: DebianIndex) -> tuple[list[str], list[str]]:
    """Debian's names, and those of dnf's that have none."""
    names, unknown = [], []
    for dnf in dict.fromkeys(dnf_names):
        name = debian_name_of(dnf, debian)
        if name is None:
            unknown.append(dnf)
        elif name:
            names.append(name)
    return names, unknown


def _section(**lists: list[str]) -> dict[str, list[str]]:
    return {name: list(dict.fromkeys(packages)) for name, packages in lists.items() if packages}


def with_wheels(
    requirements: Iterable[str], workspace: Workspace, image: str, pythons: Sequence[str]
) -> list[str]:
    """The requirements that pip could install for all these Pythons without compiling."""
    finder = CandidateFinder(configured_indexes(workspace.settings.extra_indexes), workspace.cache)
    found = []
    for text in dict.fromkeys(requirements):
        wanted = parse_requirements([text], "the project")
        with suppress(FailedError):
            for python in pythons:
                choose(wanted, usual_target(image, python), finder, Restrictions(only_binary={ALL}))
            found.append(text)
    return found
