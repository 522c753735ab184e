"""A run's results as one Markdown table, for GITHUB_STEP_SUMMARY."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from builder.actions import table_cell

_WORST_FIRST = ("failed", "skipped", "built", "cached")
_LONGEST_NOTE = 600


def summary_of(rows: Sequence[Mapping[str, Any]]) -> str:
    """Failures lead, since a summary that is too long loses its end."""
    counts = Counter(row["status"] for row in rows)
    lines = [
        "### Builds: " + ", ".join(f"{counts[status]} {status}" for status in _WORST_FIRST if counts[status]),
        "",
        "| Package | Version | Python | Status | Seconds | Result |",
        "|---|---|---|---|--:|---|",
    ]
    for row in sorted(rows, key=lambda row: _WORST_FIRST.index(row["status"])):
        notes = [row["reason"], row.get("cause"), row.get("analysis"), *(Path(w).name for w in row["wheels"])]
        result = "<br>".join(table_cell(note[:_LONGEST_NOTE]) for note in notes if note)
        cells = [table_cell(str(row[key])) for key in ("name", "version", "python", "status", "seconds")]
        lines.append(f"| {' | '.join(cells)} | {result} |")
    return "\n".join(lines)
