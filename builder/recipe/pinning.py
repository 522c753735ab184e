"""Adding a version to a recipe file by inserting text, so that every other byte stays as it is."""

import codecs
import shutil
import textwrap
from pathlib import Path
from typing import Any

import yaml
from packaging.version import Version

from builder.disk import replacing
from builder.errors import InputError
from builder.recipe.document import parse_document, read_text
from builder.recipe.loading import label_of, recipe_from
from builder.recipe.writing import entry_text

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def add_version(path: Path, version: str, entry: dict[str, Any]) -> None:
    label, file = label_of(path), path.resolve()
    text = with_version(read_text(file, label), label, version, entry)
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
