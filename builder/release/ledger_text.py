"""Writing a ledger as YAML, with the comments of its previous text.

Round-trip libraries tie a comment to the value before it, so that an entry sorted in between takes it
over. Here a comment belongs to the entry that it stands above or beside, wherever that entry goes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import yaml

from builder.recipe.document import Document, parse_document

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_UNLIMITED = 1 << 30

Anchor = tuple[str, ...]
"""The keys that lead to an entry. A list's item is named by its file name, since its position changes."""


class _LedgerDumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _LedgerDumper, text: str) -> yaml.ScalarNode:
    """One line or a block, never a quoted scalar over several lines: a comment could not follow that."""
    style: str | None
    if "\n" in text and text == text.lstrip() and text.replace("\n", "").isprintable():
        style = "|"
    else:
        style = None if text.isprintable() and not re.fullmatch(r"[\d.]*", text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_LedgerDumper.add_representer(str, _text)


def render(data: dict[str, Any], previous: str | None) -> str:
    text = yaml.dump(data, Dumper=_LedgerDumper, sort_keys=False, allow_unicode=True, width=_UNLIMITED)
    text = text.removesuffix("\n...\n") + "\n" if text.endswith("\n...\n") else text
    return _with_comments(text, previous) if previous and "#" in previous else text


def _with_comments(text: str, previous: str) -> str:
    old_lines = _anchors(parse_document(previous, "ledger", _UNLIMITED))
    new_lines = _anchors(parse_document(text, "ledger", _UNLIMITED))
    starts: dict[int, Anchor] = {}
    for anchor, number in old_lines.items():
        starts.setdefault(number, anchor)
    lines = text.split("\n")[:-1]
    above: dict[int, list[str]] = defaultdict(list)
    beside: dict[int, str] = {}
    for number, comment, alone in _comments(previous):
        if alone:
            owner = min((start for start in starts if start > number), default=None)
        else:
            owner = max((start for start in starts if start <= number), default=min(starts))
        if owner is None:
            above[len(lines) + 1].append(comment)
            continue
        anchor = starts[owner]
        while anchor and anchor not in new_lines:
            anchor, alone = anchor[:-1], True
        target = new_lines[anchor] if anchor and owner != min(starts) else 1
        if alone or target in beside:
            above[target].append(comment)
        else:
            beside[target] = comment
    result = []
    for number, line in enumerate(lines, 1):
        indent = line[: len(line) - len(line.lstrip())]
        result += [indent + comment for comment in above[number]]
        result.append(f"{line}  {beside[number]}" if number in beside else line)
    return "\n".join([*result, *above[len(lines) + 1], ""])


def _anchors(document: Document) -> dict[Anchor, int]:
    """The line of every entry, outer ones first."""
    found: dict[Anchor, int] = {}
    for location, number in document.lines.items():
        value, anchor = document.data, []
        try:
            for part in location:
                value = value[part]
                item = value.get("filename") if isinstance(value, dict) else value
                anchor.append(part if isinstance(part, str) else str(item))
        except KeyError:  # a merge key, which the data no longer holds
            continue
        found.setdefault(tuple(anchor), number)
    return found


def _comments(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each comment's line number, its text, and whether it has the line to itself."""
    lines = _LINE_BREAK.split(text)
    used = [0] * len(lines)
    for token in yaml.scan(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        start, end = token.start_mark, token.end_mark
        assert start and end
        if (start.line, start.column) == (end.line, end.column):
            continue
        for number in range(start.line, end.line):
            used[number] = len(lines[number])
        used[end.line] = max(used[end.line], end.column)
        if getattr(token, "style", None) in ("|", ">"):
            used[start.line] = start.column + 1
    for number, (line, column) in enumerate(zip(lines, used, strict=True), 1):
        if (position := line.find("#", column)) >= 0:
            yield number, line[position:].rstrip(), not line[:position].strip()
