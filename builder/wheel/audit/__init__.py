"""Finding, by reading a wheel, the faults that pass under QEMU and kill it on a riscv64 board."""

import difflib
import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.errors import InputError
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import BundledLibrary, Finding
from builder.wheel.audit import rules
from builder.wheel.audit.policy import allowed_libraries
from builder.wheel.audit.rules import is_build_of

__all__ = ["RULE_NAMES", "allowed_libraries", "audit_wheel"]

RULE_NAMES = tuple(found.name.replace("_", "-") for found in pkgutil.iter_modules(rules.__path__))


def audit_wheel(
    wheel: Path,
    *,
    name: str | None = None,
    version: str | None = None,
    exclude: Sequence[str] = (),
    allow: Mapping[str, str] | None = None,
) -> tuple[Finding, ...]:
    """Every finding, errors first. The keywords are the recipe's; an unreadable wheel is an InputError."""
    from builder.wheel.audit.contents import read_contents

    allow = allow or {}
    for unknown in sorted(allow.keys() - RULE_NAMES):
        nearest = difflib.get_close_matches(unknown, RULE_NAMES, 1)
        hint = f'did you mean "{nearest[0]}"?' if nearest else f"the rules are {', '.join(RULE_NAMES)}"
        raise InputError(f'audit.allow: there is no rule "{unknown}"', hint)
    expected = rules.Expected(name, version, tuple(exclude))
    findings: list[Finding] = []
    with read_contents(wheel) as contents:
        for rule in RULE_NAMES:
            module = importlib.import_module(f"{rules.__name__}.{rule.replace('-', '_')}")
            findings += (
                Finding(
                    rule=rule,
                    severity=module.SEVERITY,
                    wheel=wheel.name,
                    file=problem.file,
                    message=problem.message,
                    changes=dict(problem.changes),
                    waived=allow.get(rule),
                )
                for problem in dict.fromkeys(module.check(contents, expected))
            )
    return tuple(sorted(findings, key=lambda finding: finding.severity != "error"))


def left_to_the_tests(findings: Sequence[Finding], bundled: Sequence[BundledLibrary]) -> tuple[Finding, ...]:
    """For a wheel that is tested on an rv64gc CPU: waive `isa-baseline` in the distribution's libraries."""
    packages = {library.filename: library.package for library in bundled if library.package_type}

    def judged(finding: Finding) -> Finding:
        package = packages.get((finding.file or "").partition(".libs/")[2])
        if finding.rule != "isa-baseline" or finding.waived or not package:
            return finding
        reason = f"it is the distribution's own {package}, and the wheel is tested on an rv64gc CPU"
        return finding.model_copy(update={"waived": reason})

    return tuple(map(judged, findings))


def audit_with_recipe(wheel: Path, recipes: Path) -> tuple[Finding, ...]:
    """As its build would have: with the waivers of the workspace's recipe."""
    recipe = recipe_for(wheel, recipes)
    if recipe is None:
        return audit_wheel(wheel)
    return audit_wheel(wheel, exclude=recipe.repair.exclude, allow=recipe.audit.allow)


def recipe_for(wheel: Path, recipes: Path) -> PinnedRecipe | None:
    try:
        name, version, _, _ = parse_wheel_filename(wheel.name)
    except ValueError:
        return None
    recipe = find_recipe(recipes, name)
    if recipe is None:
        return None
    fitting = [pinned for pinned in recipe.versions if is_build_of(version, Version(pinned))]
    return recipe.at(max(fitting, key=Version)) if fitting else None
