"""A recipe as a record holds it: without the tokens that its addresses, scripts and variables may carry."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from builder.cache import key_of
from builder.recipe.model import Pinned, PinnedRecipe
from builder.sources.http import without_secrets

WITHHELD = "<withheld>"

_ADDRESS_FIELDS = ("source", "resources", "extra-indexes")
"""A pin says what such an address gives, so a new token in one changes no result."""
_SHORTEST_TOKEN = 8
_LOGIN = re.compile(r"(?<=://)[^/\s]*(?=@)")
# In `curl "https://host/f?token=1" -o f` this ends before the closing quote.
_QUERY = re.compile(r"""(://[^\s?'"]*\?)[^\s'"]+""")


@dataclass(frozen=True)
class RecordedRecipe:
    fields: dict[str, Any]
    withheld: str | None
    """A hash of the texts in which something was replaced, which tells when one of those has changed."""


def recorded_recipe(recipe: Pinned) -> RecordedRecipe:
    originals: list[str] = []

    def public(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: public(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [public(item, path) for item in value]
        if not isinstance(value, str):
            return value
        if path[0] in _ADDRESS_FIELDS:
            return without_secrets(value)
        masked = _only_names(value) if passes_variables(path[-1]) else _mask_addresses(value)
        if masked != value:
            originals.append(value)
        return masked

    fields = public(recipe.model_dump(mode="json", exclude_defaults=True), ())
    return RecordedRecipe(fields, key_of(sorted(originals)) if originals else None)


def passes_variables(name: str) -> bool:
    """Whether this is CIBW_ENVIRONMENT or one of its kin, through which a CI job hands over its secrets."""
    return name.startswith(("CIBW_ENVIRONMENT", "CIBW_TEST_ENVIRONMENT"))


def without_tokens(text: str, recipe: PinnedRecipe) -> str:
    """A line of a build's output, without the values that were passed in and without addresses' tokens."""
    for value in sorted(_passed_values(recipe.build.cibuildwheel_variables), key=len, reverse=True):
        if len(value) >= _SHORTEST_TOKEN:
            text = text.replace(value, WITHHELD)
    return without_secrets(text)


def _passed_values(variables: Mapping[str, str]) -> Iterator[str]:
    for name, assignments in variables.items():
        if passes_variables(name):
            yield from _assigned(assignments).values()


def _mask_addresses(text: str) -> str:
    return _QUERY.sub(rf"\1{WITHHELD}", _LOGIN.sub(WITHHELD, text))


def _only_names(assignments: str) -> str:
    if not assignments.strip():
        return assignments
    return " ".join(f"{name}={WITHHELD}" for name in _assigned(assignments)) or WITHHELD


def _assigned(assignments: str) -> dict[str, str]:
    try:
        words = shlex.split(assignments)
    except ValueError:  # the driver refuses these, and names the cause
        return {}
    pairs = (word.partition("=") for word in words)
    return {name: value for name, equals, value in pairs if equals and name.isidentifier()}
