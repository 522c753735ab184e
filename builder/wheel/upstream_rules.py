"""The `upstream-*` rules: differences from upstream's wheel, as findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from builder.recipe.model import Audit
from builder.record import LOST_FEATURES, DifferenceKind, Finding, WheelDifference
from builder.wheel.comparison import lack_of


def upstream_findings(wheel: str, differences: Iterable[WheelDifference], audit: Audit) -> Iterator[Finding]:
    for difference in differences:
        rule = f"upstream-{difference.kind}"
        for reason, message in _by_waiver(difference, rule, audit).items():
            severity = "error" if difference.kind in LOST_FEATURES else "warning"
            yield Finding(
                rule=rule, severity=severity, wheel=wheel, file=None, message=message, waived=reason
            )


def _by_waiver(difference: WheelDifference, rule: str, audit: Audit) -> dict[str | None, str]:
    """A message for the names that each reason excuses, and under None for the rest."""
    if not difference.names:
        return {audit.waiver(rule): difference.message}
    names = defaultdict(list)
    for name in difference.names:
        names[audit.waiver(rule, *_spellings(difference.kind, name))].append(name)
    return {reason: lack_of(difference.kind, its_names).message for reason, its_names in names.items()}


def _spellings(kind: DifferenceKind, name: str) -> list[str]:
    if kind == "library":
        return [name, f"lib{name}"]
    if kind == "module":
        return [name, name.removesuffix(".so").replace("/", ".")]
    return [name]
