"""Reading a log of any size in blocks, and picking out the few lines that may matter."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

BLOCK = 1 << 20
BEFORE, AFTER, TAIL = 3, 5, 8
SHOWN_WIDTH = 300

_REACH = 1000
"""How much of a very long line is looked at, on either side of a trigger."""
_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\(B)")
# GitHub Actions, with the job and step that `gh run view --log` adds; or a bracketed time, as from Jenkins.
_TIMESTAMP = re.compile(
    r"\ufeff?(?:(?:[^\t]{0,200}+\t[^\t]{0,200}+\t\ufeff?)?"
    r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,\d]*Z?\]?(?: |$)"
    r"|\[\d\d:\d\d:\d\d[.\d]*\] )?"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Line(NamedTuple):
    text: str
    start: int
    """Its offset in the current block."""


def blocks_of(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Whole lines without colours. A line longer than a block comes in overlapping pieces."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if len(data) - end > BLOCK:
            block, rest = data + b"\n", data[-_REACH:]
        else:
            block, rest = data[:end], data[end:]
        if block:
            yield _plain(block)
    if rest:
        yield _plain(rest + b"\n")


def _plain(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _ESCAPES.sub(b"", block) if b"\x1b" in block else block


def _text(raw: bytes) -> str:
    return _TIMESTAMP.sub("", raw.decode(errors="replace"), count=1).rstrip()


def shown(text: str, column: int = 0) -> str:
    start = max(0, column - SHOWN_WIDTH // 3) if len(text) > SHOWN_WIDTH else 0
    end = start + SHOWN_WIDTH
    return ("…" if start else "") + _CONTROL.sub("\ufffd", text[start:end]) + ("…" if end < len(text) else "")


class LogReader:
    """Holds one block, the last lines before it, and the excerpts that still lack their final lines."""

    def __init__(self, triggers: Sequence[re.Pattern[bytes]]) -> None:
        self._triggers = triggers
        self._block = b""
        self._earlier: list[str] = []
        self._unfinished: list[tuple[list[str], int]] = []

    @property
    def tail(self) -> list[str]:
        return self._before(len(self._block), TAIL)

    def advance(self, block: bytes) -> list[Line]:
        """Move on to `block`, and return its lines that hold a trigger."""
        self._earlier, self._block = self.tail, block
        waiting, self._unfinished = self._unfinished, []
        for excerpt, missing in waiting:
            self._continue(excerpt, 0, missing)
        lowered, spans = block.lower(), dict[int, int]()
        for trigger in self._triggers:
            at = 0
            while match := trigger.search(lowered, at):
                hit = match.start()
                floor = max(0, hit - _REACH)
                start = max(floor, block.rfind(b"\n", floor, hit) + 1)
                end = block.find(b"\n", hit, hit + _REACH)
                at = hit + _REACH // 2 if end < 0 else end + 1
                spans[start] = max(spans.get(start, 0), hit + _REACH if end < 0 else end)
        return [Line(_text(block[start : spans[start]]), start) for start in sorted(spans)]

    def around(self, line: Line, column: int) -> list[str]:
        """The line and its neighbours. The list grows by itself if they reach into the next block."""
        excerpt = [
            *self._before(self._block.rfind(b"\n", 0, line.start) + 1, BEFORE),
            shown(line.text, column),
        ]
        self._continue(excerpt, self._block.find(b"\n", line.start) + 1, AFTER)
        return excerpt

    def _line(self, start: int, end: int) -> str:
        return shown(_text(self._block[start : min(end, start + 2 * _REACH)]))

    def _before(self, start: int, count: int) -> list[str]:
        lines: list[str] = []
        while start and len(lines) < count:
            end, start = start - 1, self._block.rfind(b"\n", 0, start - 1) + 1
            lines.insert(0, self._line(start, end))
        return (self._earlier + lines)[-count:]

    def _continue(self, excerpt: list[str], start: int, missing: int) -> None:
        while missing and (end := self._block.find(b"\n", start)) >= 0:
            excerpt.append(self._line(start, end))
            start, missing = end + 1, missing - 1
        if missing:
            self._unfinished.append((excerpt, missing))
