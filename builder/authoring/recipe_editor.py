"""Editing a recipe's file. Only the lines that an edit touches change, and comments stay."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from packaging.version import Version
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from builder.disk import replacing
from builder.errors import InputError
from builder.recipe.changes import RecipeChange, RecipeFields, applied, value_at
from builder.recipe.document import parse_document, read_text
from builder.recipe.loading import AnyRecipe, label_of, model_of, read_as
from builder.recipe.model import PINS
from builder.recipe.writing import dumped, entry_text, round_trip, styled, styled_entry

_CANNOT_BE_EDITED = (InputError, YAMLError, LookupError)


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


def rewrite(path: Path, change: Callable[[str, str], str]) -> None:
    """`change` gets the text and the file's label. The file keeps its mode, and a link to it stays."""
    label, file = label_of(path), path.resolve()
    text = change(read_text(file, label), label)
    with replacing(file) as partial:
        partial.write_bytes(text.encode())
        shutil.copymode(file, partial)


def add_version(path: Path, version: str, entry: RecipeFields) -> None:
    rewrite(path, lambda text, label: with_version(text, label, version, entry))


def with_version(text: str, label: str, version: str, entry: RecipeFields) -> str:
    """`version` is newer than all others. It goes last, or first in a file that lists the newest first."""

    def add(document: Any) -> None:
        versions = document["versions"]
        listed = list(versions)
        is_newest_first = Version(listed[0]) > Version(listed[-1])
        neighbour = versions[listed[0] if is_newest_first else listed[-1]]
        is_block = isinstance(neighbour, CommentedMap) and not neighbour.fa.flow_style()
        place = 0 if is_newest_first else len(listed)
        versions.insert(place, styled(version), styled_entry(entry, on_one_line=not is_block))

    before = parse_document(text, label).data
    is_right = False
    with suppress(*_CANNOT_BE_EDITED):
        changed = _edited(text, add)
        after = parse_document(changed, label)
        added = {version: after.data["versions"][version]}
        is_right = after.data == before | {"versions": before["versions"] | added}
    if not is_right:
        raise InputError(
            f'{label}: cannot add a version to "versions" as it is laid out',
            f"add it by hand: {entry_text(version, entry, on_one_line=True).strip()}",
        )
    _recipe_in(changed, label)  # raises if the entry does not fit the recipe's kind of source
    return changed


def with_field(text: str, label: str, name: str, value: str) -> str:
    """Set a field for all versions. A new one goes above `versions`."""

    def add(document: Any) -> None:
        document.pop(name, None)
        document.insert(list(document).index("versions"), name, styled(value))

    before = parse_document(text, label).data
    with suppress(*_CANNOT_BE_EDITED):
        changed = _edited(text, add)
        if parse_document(changed, label).data == before | {name: value}:
            return changed
    raise InputError(f"{label}: cannot add a field as it is laid out", f"add by hand: {name}: {value}")


def with_changes(text: str, label: str, version: str, changes: Sequence[RecipeChange]) -> str:
    """Each change goes where the file sets that field for this version, with its reason as a comment."""
    before = _recipe_in(text, label)
    with suppress(*_CANNOT_BE_EDITED):
        newline = _newline_of(text)
        changed = text.removesuffix(newline) + newline  # a script at the end needs its last line break
        for change in changes:
            location = tuple(map(str, before.written_at(version, change.location)))
            is_switch = isinstance(value_at(before.at(version), change.location), bool)
            changed = _with_change(changed, label, location, change, is_switch=is_switch)
        # An anchor may have carried a change to a second place.
        after = _recipe_in(changed, label).at(version)
        if after.model_dump() == applied(before.at(version), changes).model_dump():
            return changed
    edits = "".join(f"\n  {change}" for change in changes)
    raise InputError(f"{label}: cannot be edited as it is laid out", f"add by hand:{edits}")


def _recipe_in(text: str, label: str) -> AnyRecipe:
    return read_as(model_of(label), parse_document(text, label))


def _with_change(
    text: str, label: str, location: tuple[str, ...], change: RecipeChange, *, is_switch: bool
) -> str:
    written: list[str | int] = list(location)

    def make(document: Any) -> None:
        *parents, name = location
        section, is_on_one_line = document, False
        for parent in parents:
            if not isinstance(section.get(parent), CommentedMap):  # missing or blank
                section[styled(parent)] = CommentedMap()
            section = section[parent]
            is_on_one_line = is_on_one_line or bool(section.fa.flow_style())
        given = change.value == "true" if is_switch else change.value
        value = styled(given, on_one_line=is_on_one_line or change.is_item)
        if name in PINS and not change.value:
            del section[name]
            written.pop()
            return
        if not change.is_item:
            section[styled(name)] = value
            return
        if not isinstance(section.get(name), CommentedSeq):
            section[styled(name)] = CommentedSeq()
        written.append(len(section[name]))
        section[name].append(value)

    changed = _edited(text, make)
    return _with_comment(changed, parse_document(changed, label).line(written), change.reason)


def _with_comment(text: str, line_number: int, reason: str) -> str:
    # The reason may quote a log.
    comment = "".join(character for character in " ".join(reason.split()) if character.isprintable())
    newline = _newline_of(text)
    lines = text.split(newline)
    if comment and f"# {comment}" not in lines[line_number - 1]:
        lines[line_number - 1] += f"  # {comment}"
    return newline.join(lines)


def _edited(text: str, edit: Callable[[Any], None]) -> str:
    """Let `edit` change the loaded document, and carry what that changes in its dump over to `text`.

    The dump itself would also lay out anew what nobody has touched.
    """
    newline = _newline_of(text)
    own = text.removesuffix(newline).split(newline)
    yaml = round_trip(_indent_step(own))
    document = yaml.load("\n".join([*own, ""]))
    before = dumped(document, yaml).split("\n")[:-1]
    # Dumping changes the comments of a document, so the edit gets a fresh one.
    document = yaml.load("\n".join([*own, ""]))
    edit(document)
    after = dumped(document, yaml).split("\n")[:-1]

    places = _places_in(own, before)
    differences = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    for kind, start, end, new_start, new_end in reversed(differences):
        if kind == "equal":
            continue
        new = after[new_start:new_end]
        if kind == "insert":
            start = end = _above_comments(before, start, _indent_of(new[0]))
        shift = _shift_near(own, before, places, start, new)
        own[places[start] : places[end]] = [_shifted(line, shift) for line in new]
    return newline.join(own) + (newline if text.endswith(newline) else "")


def _places_in(own: list[str], dump: list[str]) -> list[int]:
    """For each line of the dump, and for its end, the number of the file's own line that starts there."""
    matcher = SequenceMatcher(None, _without_spaces(dump), _without_spaces(own), autojunk=False)
    places = [0] * (len(dump) + 1)
    for kind, start, end, own_start, own_end in matcher.get_opcodes():
        if kind == "insert":
            continue  # only the file has these lines, such as `---`
        for number in range(start, end):
            places[number] = min(own_start + number - start, own_end)
        places[end] = own_end
    return places


def _without_spaces(lines: list[str]) -> list[str]:
    return ["".join(line.split()) for line in lines]


def _above_comments(lines: list[str], place: int, indent: int) -> int:
    """ruamel.yaml ties a comment to the value before it, where people mean the value after it."""
    while place:
        above = lines[place - 1]
        is_comment = above.lstrip().startswith("#") and _indent_of(above) <= indent
        if above.strip() and not is_comment:
            break
        place -= 1
    return place


def _shift_near(own: list[str], dump: list[str], places: list[int], start: int, new: list[str]) -> int:
    """How much further than the dump the file indents the neighbours of the new lines."""
    if not new:
        return 0
    indent = _indent_of(new[0])
    # The first line that is replaced, or else the nearest sibling or parent above.
    for number in range(min(start, len(dump) - 1), -1, -1):
        line = dump[number]
        is_related = _indent_of(line) == indent or (number < start and _indent_of(line) < indent)
        if is_related and line.strip() and not line.lstrip().startswith("#"):
            return _indent_of(own[places[number]]) - _indent_of(line)
    return 0


def _shifted(line: str, shift: int) -> str:
    if not line:
        return line
    return " " * (_indent_of(line) + shift) + line.lstrip(" ")


def _indent_step(lines: list[str]) -> int:
    for line in lines:
        if _indent_of(line) and line.strip() and not line.lstrip().startswith(("#", "-")):
            return _indent_of(line)
    return 2


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
