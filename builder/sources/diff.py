"""Just enough reading of a unified diff to fit it to a tree and to name its hunks. git applies it."""

import re
from dataclasses import dataclass
from pathlib import Path

from builder.sources.layout import leaves

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")


@dataclass(frozen=True)
class Hunk:
    old_name: str | None
    new_name: str | None
    """As in the header; None stands for /dev/null."""
    number: int
    """Counted from 1 within its file."""
    old_start: int
    header: str
    body: range
    """Indexes into the diff's lines."""

    @property
    def names(self) -> list[str]:
        return [name for name in (self.new_name, self.old_name) if name]

    def paths(self, strip: int) -> list[str]:
        return [name.split("/", strip)[-1] for name in self.names]


@dataclass(frozen=True)
class Diff:
    lines: tuple[str, ...]
    """Without their line feeds. A carriage return that belongs to the patched file is kept."""
    hunks: tuple[Hunk, ...]

    def strip_level(self, root: Path) -> int:
        """1 for `a/` and `b/` or two sibling trees; 0 for paths that start at the root."""
        names = [name for hunk in self.hunks for name in hunk.names]
        if all(name.startswith(("a/", "b/", "./")) for name in names):
            return 1
        if any("/" not in name for name in names):
            return 0
        if any(len({name.split("/")[0] for name in hunk.names}) > 1 for hunk in self.hunks):
            return 1
        for strip in (0, 1):
            if any((root / path).exists() for hunk in self.hunks for path in hunk.paths(strip)):
                return strip
        return 0 if all((root / name.split("/")[0]).is_dir() for name in names) else 1

    def fitted(self, root: Path, strip: int) -> str:
        """The text of the diff, each hunk with the line endings of the file that it changes."""
        lines = list(self.lines)
        for hunk in self.hunks:
            files = [root / path for path in hunk.paths(strip)]
            file = next((file for file in files if not leaves(file, root) and file.is_file()), None)
            ending = _uniform_ending(file.read_bytes()) if file else None
            whole = [at for at in hunk.body if not "".join(lines[at + 1 : at + 2]).startswith("\\")]
            whole = [at for at in whole if not lines[at].startswith("\\")]
            old = [lines[at] for at in whole if not lines[at].startswith("+")]
            if ending is not None and any(line.endswith("\r") != bool(ending) for line in old):
                for at in whole:
                    lines[at] = (lines[at].removesuffix("\r") or " ") + ending
        return "".join(f"{line}\n" for line in lines)


def parse_diff(text: str) -> Diff:
    text = text.removeprefix("\ufeff")
    if re.search(r"^(diff --git|\+\+\+|@@) .*\r\n", text, re.M) and not re.search(
        r"^\+\+\+ .*[^\r]\n@@", text, re.M
    ):
        text = text.replace("\r\n", "\n")  # an editor or a checkout converted the whole patch
    lines = text.removesuffix("\n").split("\n")
    hunks: list[Hunk] = []
    names: tuple[str | None, str | None] = (None, None)
    number = at = 0
    while at < len(lines):
        line = lines[at]
        at += 1
        if line.startswith("+++ ") and lines[at - 2].startswith("--- "):
            names, number = (_name(lines[at - 2]), _name(line)), 0
        elif (match := _HUNK.match(line)) and any(names):
            start, old, new = at, int(match[2] or 1), int(match[3] or 1)
            while at < len(lines) and (old > 0 or new > 0):
                old -= not lines[at].startswith(("+", "\\"))
                new -= not lines[at].startswith(("-", "\\"))
                at += 1
            number += 1
            hunks.append(Hunk(*names, number, int(match[1]), match[0], range(start, at)))
    return Diff(tuple(lines), tuple(hunks))


def _name(header: str) -> str | None:
    name = header[4:].split("\t")[0].strip().strip('"').replace("\0", "")
    return None if name == "/dev/null" else name


def _uniform_ending(content: bytes) -> str | None:
    """What precedes every line feed: a carriage return or nothing. None if the file mixes them."""
    feeds, pairs = content.count(b"\n"), content.count(b"\r\n")
    return None if 0 < pairs < feeds or not feeds else "\r" if pairs else ""
