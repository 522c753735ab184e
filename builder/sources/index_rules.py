"""An index as uv's settings describe it, and uv's ways of choosing among several."""

from dataclasses import dataclass

FIRST_INDEX = "first-index"
"""A package comes only from the first index that has it."""
FIRST_MATCH = "unsafe-first-match"
"""A later index serves if no version on an earlier one fits."""
BEST_MATCH = "unsafe-best-match"
"""The best version on any index wins, as with pip."""
STRATEGIES = (FIRST_INDEX, FIRST_MATCH, BEST_MATCH)


@dataclass(frozen=True)
class UvIndex:
    url: str
    name: str | None = None
    is_default: bool = False
    is_explicit: bool = False
    """Asked only for the packages that `[tool.uv.sources]` ties to it."""
    is_flat: bool = False
    """One page or folder for all packages, like find-links."""
    ignored_statuses: tuple[int, ...] = ()
    """HTTP statuses that mean "not here", besides 404."""
