"""One module per rule, named after it, with a `SEVERITY` and `check(wheel, expected)`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from builder.recipe.changes import RecipeFields


@dataclass(frozen=True)
class Expected:
    """What the recipe says about the wheel, where there is one."""

    name: str | None
    version: str | None
    exclude: tuple[str, ...]


@dataclass(frozen=True)
class Problem:
    file: str | None
    effect: str
    """What is wrong and what would happen, worded to follow the name of the file or the wheel."""
    fix: str
    changes: RecipeFields = field(default_factory=dict, compare=False)
    """Recipe fields that fix it and lose nothing. They are printed right after `fix`."""
    is_doubtful: bool = False
    """Then it is a warning, whatever the rule's severity."""

    @property
    def message(self) -> str:
        if not self.changes:
            return f"{self.effect}. Fix: {self.fix}."
        from builder.recipe.writing import as_advice

        return f"{self.effect}. Fix: {self.fix} {as_advice(self.changes)}."


def some_of(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def is_build_of(built: Version, pinned: Version) -> bool:
    """A build may add a local part to the pinned version, or extend the one that it has."""
    extends = pinned.local is None or f"{built.local}.".startswith(f"{pinned.local}.")
    return extends and Version(built.public) == Version(pinned.public)
