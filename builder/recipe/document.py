"""Reading YAML as people mean it: every scalar keeps its text, and every value knows its line."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from builder.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 40

Location = tuple[str | int, ...]
_USUAL_BYTES = 1 << 16
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_BLANKS = frozenset({"", "~", "null", "Null", "NULL"})
_SLIPS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"(^ *|:)\xa0": "replace the no-break space on this line with a plain one",
    r"^```": "remove the Markdown fence",
    r"^(<{7}|={7}|>{7})": "resolve the merge conflict",
}


class DocumentError(InputError):
    def __init__(self, label: str, line: int | None, problem: str, hint: str | None = None) -> None:
        super().__init__(f"{label}:{line}: {problem}" if line else f"{label}: {problem}", hint)
        self.label, self.line, self.problem = label, line, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.label, self.line, self.problem, self.hint)


class Blank(str):
    """An unquoted `null`, `~` or nothing at all: unset for a field, its own text in a map such as `env`."""


@dataclass(frozen=True)
class Document:
    label: str
    data: Any
    lines: dict[Location, int]

    def line(self, location: Sequence[str | int]) -> int:
        """The line of the value at `location`, or of its nearest parent."""
        for length in range(len(location), 0, -1):
            if line := self.lines.get(tuple(location[:length])):
                return line
        return 1

    def where(self, location: Sequence[str | int]) -> str:
        return f"{self.label}:{self.line(location)}"


def read_text(path: Path, label: str, max_bytes: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            # `read` allocates all that it is asked for, and most files are far below the limit.
            raw = file.read(_USUAL_BYTES)
            raw += file.read(max_bytes) if len(raw) == _USUAL_BYTES else b""
    except OSError as error:
        raise DocumentError(label, None, f"cannot be read: {error.strerror}") from error
    if len(raw) > max_bytes:
        raise DocumentError(
            label, None, f"larger than {max_bytes // 1_000_000} MB", "move long scripts into a patch"
        )
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise DocumentError(label, line, "not UTF-8 text", "save the file as UTF-8") from error


def read_document(path: Path, label: str | None = None, max_bytes: int = MAX_BYTES) -> Document:
    label = label or str(path)
    return parse_document(read_text(path, label, max_bytes), label, max_bytes)


def parse_document(text: str, label: str, max_bytes: int = MAX_BYTES) -> Document:
    try:
        composer = _Composer(iter(_LOADER(text).get_event, None), label, budget=2 * max_bytes)
        return Document(label, composer.document(), composer.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        line, hint = _likely_cause(text, line)
        raise DocumentError(label, line, f"not valid YAML: {error.problem}", hint) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise DocumentError(label, None, f"not valid YAML: {str(error).splitlines()[0]}") from error


def _likely_cause(text: str, line: int) -> tuple[int, str]:
    """The parser often stumbles one line after a slip that the eye cannot see."""
    lines = text.splitlines()
    for number in (line, line - 1):
        for pattern, hint in _SLIPS.items():
            if 0 < number <= len(lines) and re.search(pattern, lines[number - 1]):
                return number, hint
    return line, "check the indentation, and quote odd values"


class _Composer:
    """Builds plain values from parser events. An alias costs its full size, so a bomb runs out of budget."""

    def __init__(self, events: Iterator[Any], label: str, budget: int) -> None:
        self.lines: dict[Location, int] = {}
        self._events = events
        self._label = label
        self._budget = budget
        self._anchors: dict[str, tuple[Any, int]] = {}

    def document(self) -> Any:
        found = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), ())
                if not isinstance(value, Blank):
                    found.append(value)
                if len(found) > 1:
                    raise self._error(event, "a second YAML document; a file holds one")
        return found[0] if found else Blank()

    def _value(self, event: Any, location: Location) -> Any:
        if len(location) > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep")
        before = self._budget
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(
                    event, f"*{event.anchor} refers to no earlier anchor; quote it if it is text"
                )
            value, size = self._anchors[event.anchor]
            self._spend(event, size)
            return value
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
            if value in _BLANKS and not event.style:
                value = Blank(value)
            self._spend(event, len(value) + 1)
        else:
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = self._sequence(location) if is_list else self._mapping(location)
            self._spend(event, 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, before - self._budget)
        return value

    def _sequence(self, location: Location) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self.lines[*location, len(items)] = event.start_mark.line + 1
            items.append(self._value(event, (*location, len(items))))
        return items

    def _mapping(self, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        of_keys = (*location, "")
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._value(event, of_keys)
            if not isinstance(key, str):
                raise self._error(event, "a key must be text; quote a value that starts with { or [")
            if key in own:
                raise self._error(
                    event, f'duplicate key "{key}", first on line {self.lines[*location, key]}; keep only one'
                )
            inner = (*location, key)
            self.lines[inner] = event.start_mark.line + 1
            own[str(key)] = self._value(next(self._events), inner)
        merged = own.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, dict):
                raise DocumentError(
                    self._label, self.lines[*location, "<<"], "<< takes a map or a list of maps"
                )
            own = inherited | own
        return own

    def _spend(self, event: Any, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise self._error(event, "aliases expand to more than the size limit")

    def _error(self, event: Any, problem: str) -> InputError:
        return DocumentError(self._label, event.start_mark.line + 1, problem)
