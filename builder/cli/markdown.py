"""Results and reports as Markdown, for a step's summary."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from builder.cli.terminal import shown
from builder.history.report.analysis import Report
from builder.history.report.tables import Cell, Link, headline, tables

_WORST_FIRST = ("failed", "cancelled", "skipped", "built", "cached")
_LONGEST_NOTE = 600


def table_cell(text: str) -> str:
    """`text` on one line, shown as it is: no markup, link, mention or column break survives."""
    flat = "".join(c if c.isprintable() else "\ufffd" for c in " ".join(text.split()))
    entities = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
    return re.sub(r"[&<>\\`*_\[\]|~$@#]", lambda match: entities.get(match[0], "\\" + match[0]), flat)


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


def markdown(report: Report, top: int) -> str:
    lines = ["## Build history", "", table_cell(headline(report)), ""]
    if report.problems:
        lines += ["> [!WARNING]", *(f"> - {table_cell(problem)}" for problem in report.problems[:top])]
        lines += [f"> - and {len(report.problems) - top} more"] * (len(report.problems) > top) + [""]
    for table in tables(report, top):
        lines += [
            f"### {table.title}",
            "",
            f"| {' | '.join(table.headings)} |",
            "|---" * len(table.headings) + "|",
        ]
        lines += [f"| {' | '.join(map(_in_markdown, row))} |" for row in table.rows] + [""]
    return "\n".join(lines)


def _in_markdown(cell: Cell) -> str:
    return (
        f"[run]({cell.url})"
        if isinstance(cell, Link)
        else table_cell(shown(cell) if isinstance(cell, Path) else cell)
    )
