"""Finding, by reading a wheel, the faults that pass under QEMU and kill it on a riscv64 board."""

import difflib
import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.errors import InputError
from builder.recipe.loading import find_recipe
from builder.recipe.model import Audit, PinnedRecipe
from builder.record import DifferenceKind, Finding, Record
from builder.wheel.audit import rules
from builder.wheel.audit.policy import allowed_libraries
from builder.wheel.audit.rules import is_build_of

__all__ = ["RULE_NAMES", "allowed_libraries", "audit_wheel"]

RULE_NAMES = tuple(found.name.replace("_", "-") for found in pkgutil.iter_modules(rules.__path__))
_RULES_OF_A_BUILD = ("library-data", *(f"upstream-{kind}" for kind in get_args(DifferenceKind)))


def audit_wheel(
    wheel: Path,
    *,
    name: str | None = None,
    version: str | None = None,
    exclude: Sequence[str] = (),
    allow: Mapping[str, str | dict[str, str]] | None = None,
) -> tuple[Finding, ...]:
    """Every finding, errors first. The keywords are the recipe's; an unreadable wheel is an InputError."""
    from builder.wheel.audit.contents import read_contents

    waivers = Audit(allow=dict(allow or {}))
    for rule in waivers.allow:
        if hint := unknown_rule_hint(rule):
            raise InputError(f'audit.allow: there is no rule "{rule}"', hint)
    expected = rules.Expected(name, version, tuple(exclude))
    findings: list[Finding] = []
    with read_contents(wheel) as contents:
        for rule in RULE_NAMES:
            module = importlib.import_module(f"{rules.__name__}.{rule.replace('-', '_')}")
            findings += (
                Finding(
                    rule=rule,
                    severity="warning" if problem.is_doubtful else module.SEVERITY,
                    wheel=wheel.name,
                    file=problem.file,
                    message=problem.message,
                    changes=dict(problem.changes),
                    waived=waivers.waiver(rule, problem.file or ""),
                )
                for problem in dict.fromkeys(module.check(contents, expected))
            )
    return tuple(sorted(findings, key=lambda finding: finding.severity != "error"))


def as_its_build_decided(findings: Sequence[Finding], record: Record) -> tuple[Finding, ...]:
    """A build knows more than the wheel shows: where its libraries are from, and how its tests went."""
    about_the_cpu = (finding for finding in record.findings if finding.rule == "isa-baseline")
    reasons = {(finding.rule, finding.file): finding.waived for finding in about_the_cpu}
    return tuple(
        finding.model_copy(update={"waived": finding.waived or reasons.get((finding.rule, finding.file))})
        for finding in findings
    )


def unknown_rule_hint(rule: str) -> str | None:
    """None if there is such a rule."""
    known = sorted([*RULE_NAMES, *_RULES_OF_A_BUILD])
    if rule in known:
        return None
    nearest = difflib.get_close_matches(rule, known, 1)
    return f'did you mean "{nearest[0]}"?' if nearest else f"the rules are {', '.join(known)}"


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
