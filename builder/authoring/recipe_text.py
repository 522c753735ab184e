"""Writing recipe files as people do. A version is added by inserting text, so every other byte stays."""

import codecs
import shutil
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from packaging.version import Version

from builder.disk import replacing
from builder.errors import InputError
from builder.recipe.document import parse_document, read_text
from builder.recipe.loading import label_of, recipe_from

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class _Quoted(str):
    """Other YAML readers would take 1.10 or an all-digit hash for a number."""


class _Pin(dict[str, Any]):
    """A version's entry: on one line if it holds only the pin."""


class _RecipeDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_STR, _MAP = "tag:yaml.org,2002:str", "tag:yaml.org,2002:map"
_RecipeDumper.add_representer(_Quoted, lambda dumper, text: dumper.represent_scalar(_STR, str(text), '"'))
_RecipeDumper.add_representer(str, lambda dumper, text: dumper.represent_scalar(_STR, text, _style_of(text)))
_RecipeDumper.add_representer(
    _Pin, lambda dumper, entry: dumper.represent_mapping(_MAP, entry, entry.keys() <= {"sha256", "commit"})
)


def entry_text(version: str, entry: dict[str, Any], one_line: bool | None = None) -> str:
    """An entry of `versions`, not indented. By default a bare pin takes one line."""
    styled = _styled({version: entry})
    if one_line:
        return _dump(styled, flow=True).strip()[1:-1] + "\n"
    return _dump(styled if one_line is None else {key: dict(value) for key, value in styled.items()})


def recipe_text(fields: dict[str, Any]) -> str:
    """`fields` as a recipe names them, `versions` last. Those without a value are left out."""
    head = _dump({key: value for key, value in fields.items() if value and key != "versions"})
    return head + _dump({"versions": _styled(fields["versions"])})


def create_file(path: Path, text: str) -> None:
    """Never in place of another file, not even one that appeared a moment ago."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError as error:
        raise InputError(f"{path} exists already") from error
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()
        raise


def _styled(versions: dict[str, dict[str, Any]]) -> dict[str, _Pin]:
    return {
        _Quoted(version): _Pin(
            {
                key: _Quoted(value) if key in ("sha256", "commit") else value
                for key, value in entry.items()
                if value
            }
        )
        for version, entry in versions.items()
    }


def _dump(data: dict[str, Any], flow: bool = False) -> str:
    return yaml.dump(
        data, Dumper=_RecipeDumper, sort_keys=False, allow_unicode=True, width=10_000, default_flow_style=flow
    )


def _style_of(text: str) -> str | None:
    if not text.replace("\n", "").isprintable():
        return '"'  # PyYAML's other styles turn some line separators into spaces
    return "|" if "\n" in text else None


def add_version(path: Path, version: str, entry: dict[str, Any]) -> None:
    rewrite(path, lambda text, label: with_version(text, label, version, entry))


def rewrite(path: Path, change: Callable[[str, str], str]) -> None:
    """`change` gets the text and the file's label. The encoding, the mode and a link stay."""
    label, file = label_of(path), path.resolve()
    text = change(read_text(file, label), label)
    raw = file.read_bytes()
    mark = next((mark for mark in _BYTE_ORDER_MARKS if raw.startswith(mark)), b"")
    with replacing(file) as partial:
        partial.write_bytes(mark + text.encode(_BYTE_ORDER_MARKS.get(mark, "utf-8")))
        shutil.copymode(file, partial)


def with_version(text: str, label: str, version: str, entry: dict[str, Any]) -> str:
    """`version` is newer than all others. It goes last, or first in a file that lists the newest first."""
    before = parse_document(text, label).data
    try:
        changed = _inserted(text, version, entry)
        document = parse_document(changed, label)
        added = document.data["versions"][version]
        is_right = document.data == before | {"versions": before["versions"] | {version: added}}
    except (InputError, LookupError, TypeError, ValueError, yaml.YAMLError):
        is_right = False
    if not is_right:
        raise InputError(
            f'{label}: cannot add a version to "versions" as it is laid out',
            f"add it by hand: {entry_text(version, entry, one_line=True).strip()}",
        )
    recipe_from(document)
    return changed


def _inserted(text: str, version: str, entry: dict[str, Any]) -> str:
    root: Any = yaml.compose(text, Loader=yaml.BaseLoader)
    versions = {key.value: value for key, value in root.value}["versions"]
    (first, first_entry), (last, last_entry) = versions.value[0], versions.value[-1]
    newest_first = Version(first.value) > Version(last.value)
    if versions.flow_style:
        added = entry_text(version, entry, one_line=True).strip()
        at = first.start_mark.index if newest_first else last_entry.end_mark.index
        return text[:at] + (f"{added}, " if newest_first else f", {added}") + text[at:]
    indent = first.start_mark.column
    neighbour = first_entry if newest_first else last_entry
    added = entry_text(version, entry, one_line=bool(getattr(neighbour, "flow_style", True)))
    if isinstance(neighbour, yaml.MappingNode) and not neighbour.flow_style:
        head, _, body = added.partition("\n")
        step = neighbour.value[0][0].start_mark.column - indent
        added = f"{head}\n{textwrap.indent(textwrap.dedent(body), ' ' * max(step, 1))}"
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = text.splitlines(keepends=True)
    at = (
        _start_of(lines, first.start_mark.line)
        if newest_first
        else _end_of(lines, last.start_mark.line, indent)
    )
    above, added = "".join(lines[:at]), textwrap.indent(added, " " * indent).replace("\n", newline)
    if not above.endswith(("\n", "\r")):
        return above + newline + added.removesuffix(newline)
    return above + added + "".join(lines[at:])


def _start_of(lines: list[str], key_line: int) -> int:
    """Comments right above an entry belong to it."""
    while lines[key_line - 1].lstrip().startswith("#"):
        key_line -= 1
    return key_line


def _end_of(lines: list[str], key_line: int, indent: int) -> int:
    end = key_line + 1
    for number, line in enumerate(lines[end:], end):
        content = line.lstrip(" ")
        if content.strip() and (len(line) - len(content) > indent or content.startswith("}")):
            end = number + 1
        elif content.strip() and not content.startswith("#"):
            break
    return end
