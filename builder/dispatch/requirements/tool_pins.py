"""A project's pin of a build tool that rules out its riscv64 wheels, and the override that lifts the pin."""

from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import FailedError
from builder.sources.index.candidates import CandidateFinder, Restrictions
from builder.sources.index.needs import OVERRIDE, ConflictError, Need
from builder.sources.index.resolve import Choice
from builder.sources.index.target import TargetPython

RECIPE = "the recipe"
"""Who asks for the requirements in `build.requires`."""


class ToolPinError(FailedError):
    def __init__(self, message: str, override: str) -> None:
        super().__init__(message, f'add "{override}" to build.overrides')


def as_tool_pin(conflict: ConflictError) -> ToolPinError | None:
    """If the recipe asks for one version of a tool and the project for another, the recipe should win."""
    for own in conflict.needs:
        if own.asked_by != RECIPE or not own.specifier:
            continue
        if any(need.name == own.name and _is_upstreams(need) for need in conflict.needs):
            return ToolPinError(conflict.message, f"{own.name}{own.specifier}")
    return None


def refuse_old_tool(
    choice: Choice, rules: Restrictions, finder: CandidateFinder, target: TargetPython
) -> None:
    """An old CMake, say, takes hours if it builds at all, and a newer one mostly does as well."""
    name, version = choice.candidate.name, choice.candidate.version
    if version in map(Version, finder.recipe_versions(name)):
        return
    needs = _with_constraints(choice, rules).needs
    own_ranges = [need.specifier for need in needs if not _is_upstreams(need)]
    usable = []
    for file in finder.files(name):
        is_later = file.version > version and not (file.yanked or file.version.is_prerelease)
        is_allowed = all(file.version in specifier for specifier in own_ranges)
        if is_later and is_allowed and file.is_program and target.rank_of(file.filename):
            usable.append(file.version)
    if not usable:
        return
    oldest = min(usable)
    for need in needs:
        if oldest not in need.specifier:
            message = f"{need}, which excludes every riscv64 wheel of it; those start at {oldest}"
            raise ToolPinError(message, f"{name}>={oldest}")


def _is_upstreams(need: Need) -> bool:
    return need.asked_by not in (RECIPE, OVERRIDE) and bool(need.specifier)


def _with_constraints(choice: Choice, rules: Restrictions) -> Choice:
    name, needs = choice.candidate.name, list(choice.needs)
    for constraint in rules.constraints:
        if canonicalize_name(constraint.name) == name:
            needs.append(Need(name, "", constraint.specifier, None, "a constraint"))
    return replace(choice, needs=tuple(needs))
