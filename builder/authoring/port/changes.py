"""What porting learns: changes to a recipe, each with its reason."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from builder.recipe.model import PinnedRecipe

_SEPARATORS = {r"env\.\w*FLAGS": " ", r"env\.\w*PATH": ":", r"build\.before-(all|each)": "\n"}
"""The fields in which a new value joins the old one."""


@dataclass(frozen=True)
class RecipeChange:
    location: tuple[str, ...]
    value: str
    reason: str
    is_item: bool = False
    """The field is a list, which gains the value."""
    doubted_by: tuple[str, ...] = ()
    """For a guess: the steps whose failure takes it back, if nothing else is learnt from that."""

    def __str__(self) -> str:
        value = " ".join(self.value.split())
        return f"{'.'.join(self.location)}: {f'[{value}]' if self.is_item else value}"


def value_at(recipe: PinnedRecipe, location: tuple[str, ...]) -> Any:
    found: Any = recipe.model_dump(mode="json")
    for part in location:
        found = found.get(part) if isinstance(found, dict) else None
    return found


def applied(recipe: PinnedRecipe, changes: Iterable[RecipeChange]) -> PinnedRecipe:
    data = recipe.model_dump(mode="json", exclude_unset=True)
    for change in changes:
        section, (*parents, name) = data, change.location
        for part in parents:
            section = section.setdefault(part, {})
        section[name] = [*section.get(name, ()), change.value] if change.is_item else change.value
    return PinnedRecipe.model_validate(data)


def only_new(recipe: PinnedRecipe, wanted: Iterable[RecipeChange]) -> list[RecipeChange]:
    """Those that the recipe lacks, each once. Flags, paths and scripts keep what they held."""
    new: list[RecipeChange] = []
    for change in wanted:
        old = value_at(applied(recipe, new), change.location)
        if change.is_item:
            new += [change] if isinstance(old, list | None) and change.value not in (old or ()) else []
        elif (value := _joined(change, str(old or ""))) != str(old or ""):
            new.append(RecipeChange(change.location, value, change.reason, False, change.doubted_by))
    return new


def _joined(change: RecipeChange, old: str) -> str:
    field = ".".join(change.location)
    separator = next((text for pattern, text in _SEPARATORS.items() if re.fullmatch(pattern, field)), None)
    if separator is None or not old:
        return change.value
    if separator == "\n":
        return old if change.value.strip() in old else f"{old.rstrip()}\n{change.value}"
    present = old.split(separator)
    # Our fixes start with -O2 for build systems that would have no -O at all. The recipe's own level stands.
    has_level = any(part.startswith("-O") for part in present)
    more = [part for part in change.value.split(separator) if not (has_level and part == "-O2")]
    return separator.join([old, *(part for part in more if part not in present)])


def changes_in(lines: str, reason: str) -> list[RecipeChange]:
    """From the recipe lines of a signature's fix."""

    def leaves(value: Any, location: tuple[str, ...]) -> Iterator[RecipeChange]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from leaves(inner, (*location, key))
        elif isinstance(value, list):
            yield from (RecipeChange(location, item, reason, is_item=True) for item in value)
        else:
            yield RecipeChange(location, value, reason)

    return list(leaves(yaml.load(lines, yaml.BaseLoader) or {}, ()))
