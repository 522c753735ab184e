"""Changes to a recipe as values: what a fix proposes, and what porting learns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from builder.recipe.model import PinnedRecipe

RecipeFields = Mapping[str, Any]
"""Part of a recipe, nested as in its file: `{"env": {"CFLAGS": "-O2"}}`."""

_SEPARATORS = {r"env\.\w*FLAGS": " ", r"env\.\w*PATH": ":", r"build\.before-(all|each)": "\n"}
"""The fields in which a new value joins the old one."""


@dataclass(frozen=True)
class RecipeChange:
    location: tuple[str, ...]
    value: str
    """`true` for a switch."""
    reason: str
    is_item: bool = False
    """The field is a list, which gains the value."""
    doubted_by: tuple[str, ...] = ()
    """For a guess: the steps whose failure takes it back, if nothing else is learnt from that failure."""

    def __str__(self) -> str:
        value = " ".join(self.value.split())
        if self.is_item:
            value = f"[{value}]"
        return f"{'.'.join(self.location)}: {value}"


def changes_for(fields: RecipeFields, reason: str, within: tuple[str, ...] = ()) -> list[RecipeChange]:
    """One change for each value in `fields`."""
    changes = []
    for name, value in fields.items():
        location = (*within, name)
        if isinstance(value, Mapping):
            changes += changes_for(value, reason, location)
        elif isinstance(value, list):
            for item in value:
                changes.append(RecipeChange(location, item, reason, is_item=True))
        else:
            changes.append(RecipeChange(location, str(value), reason))
    return changes


def applied(recipe: PinnedRecipe, changes: Iterable[RecipeChange]) -> PinnedRecipe:
    fields = recipe.model_dump(mode="json", exclude_unset=True)
    for change in changes:
        *parents, name = change.location
        section = fields
        for parent in parents:
            section = section.setdefault(parent, {})
        if change.is_item:
            section[name] = [*section.get(name, ()), change.value]
        else:
            section[name] = change.value
    return PinnedRecipe.model_validate(fields)


def only_new(recipe: PinnedRecipe, wanted: Iterable[RecipeChange]) -> list[RecipeChange]:
    """The changes that the recipe lacks, each once. Flags, paths and scripts keep what they held."""
    new: list[RecipeChange] = []
    for change in wanted:
        old = value_at(applied(recipe, new), change.location)
        if change.is_item:
            # A config setting may hold a single text, which cannot gain an item.
            if old is None or (isinstance(old, list) and change.value not in old):
                new.append(change)
            continue
        old_text = "true" if old is True else str(old or "")
        joined = _joined(change, old_text)
        if joined != old_text:
            new.append(replace(change, value=joined))
    return new


def value_at(recipe: PinnedRecipe, location: tuple[str, ...]) -> Any:
    found: Any = recipe.model_dump(mode="json")
    for part in location:
        if not isinstance(found, dict):
            return None
        found = found.get(part)
    return found


def _joined(change: RecipeChange, old: str) -> str:
    separator = _separator_of(".".join(change.location))
    if separator is None or not old:
        return change.value
    if separator == "\n":
        if change.value.strip() in old:
            return old
        return f"{old.rstrip()}\n{change.value}"
    parts = old.split(separator)
    has_level = any(part.startswith("-O") for part in parts)
    for part in change.value.split(separator):
        # Our fixes start with -O2 for build systems that would have no -O at all. The recipe's level stands.
        if part not in parts and not (has_level and part == "-O2"):
            parts.append(part)
    return separator.join(parts)


def _separator_of(field: str) -> str | None:
    for pattern, separator in _SEPARATORS.items():
        if re.fullmatch(pattern, field):
            return separator
    return None
