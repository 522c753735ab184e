"""Fitting text and tables into a terminal, which by itself would break a line in the middle of a word."""

import re
from collections.abc import Iterator, Sequence

_MARGIN = re.compile(r" *(?:\| )?")
# A command in backticks is there to be copied, and so counts as one word where it can.
_WORD = re.compile(r"( *)(`[^`]*`[^ ]*|[^ ]+)")
_GAP = "  "


def wrapped(text: str, width: int) -> str:
    """Broken between words only. A word that is wider than the terminal gets a line to itself."""
    return "\n".join(part for line in text.split("\n") for part in _broken(line.expandtabs(), width))


def _broken(text: str, width: int, hanging: str = _GAP) -> Iterator[str]:
    if len(text) <= width:
        yield text
        return
    margin = found[0] if (found := _MARGIN.match(text)) else ""
    line, is_empty = margin, True
    for space, word in _words(text[len(margin) :], width):
        if len(line + space + word) > width:
            if not is_empty:
                yield line
                line = margin + hanging
            line, space = line if len(line + word) <= width else "", ""
        line, is_empty = line + space + word, False
    yield line


def _words(text: str, width: int) -> Iterator[tuple[str, str]]:
    """Each with the spaces before it."""
    for space, word in _WORD.findall(text):
        yield from re.findall(r"( *)([^ ]+)", space + word) if len(word) > width else [(space, word)]


def table_lines(cells: Sequence[Sequence[str]], width: int | None) -> Iterator[str]:
    """Aligned columns, the headings first. Those that do not fit go below their row."""
    headings = cells[0]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    beside = len(widths)
    while width and beside > 1 and sum(widths[:beside]) + len(_GAP) * (beside - 1) > width:
        beside -= 1
    for number, row in enumerate(cells):
        line = _GAP.join(cell.ljust(room) for cell, room in zip(row[:beside], widths, strict=False)).rstrip()
        if width is None:
            yield line
            continue
        if line:
            yield from _broken(line, width)
        below = list(zip(headings, row, strict=True))[beside:] if number else []
        for title, cell in below:
            if cell and len(below) == 1:
                yield from _broken(_GAP + cell, width, hanging="")
            elif cell:
                yield from _broken(f"{_GAP}{title}: {cell}", width)
