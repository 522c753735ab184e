"""Changes to a recipe as values: what a fix proposes, and what porting learns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from builder.recipe.library import PinnedLibrary
from builder.recipe.model import PINS, Pinned, PinnedRecipe

RecipeFields = Mapping[str, Any]
"""Part of a recipe, nested as in its file: `{"env": {"CFLAGS": "-O2"}}`."""

Changed = TypeVar("Changed", bound=Pinned)

_SEPARATORS = {r"env\.(\w*FLAGS|CMAKE_ARGS)": " ", r"env\.\w*PATH": ":", r"build\.before-(all|each)": "\n"}
"""The fields in which a new value joins the old one."""


@dataclass(frozen=True)
class RecipeChange:
    location: tuple[str, ...]
    value: str
    """`true` for a switch. An empty one removes a pin."""
    reason: str
    is_item: bool = False
    """The field is a list, which gains the value."""
    doubted_by: tuple[str, ...] = ()
    """For a guess: the steps whose failure takes it back, if nothing else is learnt from that failure."""
    of_library: str | None = None
    """It belongs to the recipe that porting writes for this library, and not to the package's."""
    instead_of: tuple["RecipeChange", ...] = ()
    """These go when it is adopted, and return when it is taken back."""

    @property
    def field(self) -> str:
        name = ".".join(self.location)
        return f"{self.of_library}'s {name}" if self.of_library else name

    def __str__(self) -> str:
        value = " ".join(self.value.split())
        if self.is_item:
            value = f"[{value}]"
        return f"{self.field}: {value}"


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


def applied(recipe: Changed, changes: Iterable[RecipeChange]) -> Changed:
    fields = recipe.model_dump(mode="json", exclude_unset=True)
    return recipe.model_validate(_with(fields, (change for change in changes if not change.of_library)))


def written_libraries(changes: Sequence[RecipeChange]) -> list[PinnedLibrary]:
    """The library recipes that consist of these changes."""
    names = dict.fromkeys(change.of_library for change in changes if change.of_library)
    return [PinnedLibrary.model_validate(_library_fields(name, changes)) for name in names]


def _library_fields(name: str, changes: Iterable[RecipeChange]) -> dict[str, Any]:
    return _with({"name": name}, (change for change in changes if change.of_library == name))


def _with(fields: dict[str, Any], changes: Iterable[RecipeChange]) -> dict[str, Any]:
    for change in changes:
        *parents, name = change.location
        section = fields
        for parent in parents:
            section = section.setdefault(parent, {})
        if change.is_item:
            section[name] = [*section.get(name, ()), change.value]
        elif name in PINS and not change.value:
            section.pop(name, None)
        else:
            section[name] = change.value
    return fields


def only_new(
    recipe: PinnedRecipe, wanted: Iterable[RecipeChange], so_far: Sequence[RecipeChange] = ()
) -> list[RecipeChange]:
    """The changes that the recipe lacks, each once. Flags, paths and scripts keep what they held."""
    new: list[RecipeChange] = []
    for change in wanted:
        if change.of_library:
            old = _at(_library_fields(change.of_library, [*so_far, *new]), change.location)
        else:
            old = value_at(applied(recipe, [*so_far, *new]), change.location)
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


def value_at(recipe: Pinned, location: tuple[str, ...]) -> Any:
    return _at(recipe.model_dump(mode="json"), location)


def _at(found: Any, location: tuple[str, ...]) -> Any:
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
