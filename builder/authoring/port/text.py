"""Writing changes into a recipe's text, each with its reason as a comment. Every other byte stays."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml

from builder.authoring.port.changes import RecipeChange, applied
from builder.errors import InputError
from builder.recipe.document import parse_document
from builder.recipe.loading import recipe_from


def with_changes(text: str, label: str, version: str, changes: Sequence[RecipeChange]) -> str:
    """A change goes where the file sets that field for this version: in its entry, or for all versions."""
    before = recipe_from(parse_document(text, label))
    changed = text.replace("\r\n", "\n").removesuffix("\n") + "\n"
    with suppress(InputError, yaml.YAMLError):
        for change in changes:
            location = tuple(map(str, before.written_at(version, change.location)))
            changed = _inserted(changed, location, change)
        after = recipe_from(parse_document(changed, label)).at(version)
        if after.model_dump() == applied(before.at(version), changes).model_dump():
            return changed.replace("\n", "\r\n") if "\r\n" in text else changed
    edits = "".join(f"\n  {change}" for change in changes)
    raise InputError(f"{label}: cannot be edited as it is laid out", f"add by hand:{edits}")


def _inserted(text: str, location: tuple[str, ...], change: RecipeChange) -> str:
    node: Any = yaml.compose(text, yaml.BaseLoader)
    rest = location
    while rest and isinstance(node, yaml.MappingNode) and rest[0] in (inner := _children(node)):
        node, rest = inner[rest[0]], rest[1:]
    if isinstance(node, yaml.ScalarNode):
        start, end = node.start_mark.index, len(text[: node.end_mark.index].rstrip("\n"))
        value = ("" if node.value else " ") + _on_one_line(rest, change)
        return _commented(text[:start] + value + text[max(start, end) :], start + len(value), change)
    if node.flow_style:
        at = _last_child(node).end_mark.index if node.value else node.start_mark.index + 1
        value = (", " if node.value else "") + _on_one_line(rest, change)[1:-1]
        return _commented(text[:at] + value + text[at:], at + len(value), change)
    lines = "".join(f"{' ' * _indent_of(text, node)}{line}\n" for line in _as_block(rest, change))
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = _last_child(node)
    at = text.index("\n", len(text[: node.end_mark.index].rstrip("\n"))) + 1
    return text[:at] + lines + text[at:]


def _children(node: yaml.MappingNode) -> dict[str, yaml.Node]:
    return {key.value: value for key, value in node.value}


def _last_child(node: yaml.CollectionNode) -> yaml.Node:
    last: yaml.Node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return last


def _indent_of(text: str, node: yaml.CollectionNode) -> int:
    """From the first entry's line: the mark of a list that is not indented lies after its dash."""
    first = node.value[0][0] if isinstance(node, yaml.MappingNode) else node.value[0]
    line = text.split("\n")[first.start_mark.line]
    return len(line) - len(line.lstrip(" "))


def _scalar(value: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w.+/-]*", value, re.ASCII) and yaml.safe_load(value) == value
    return value if is_plain else yaml.safe_dump(value, default_style='"', width=1 << 20).strip()


def _on_one_line(keys: tuple[str, ...], change: RecipeChange) -> str:
    if keys:
        return f"{{{_scalar(keys[0])}: {_on_one_line(keys[1:], change)}}}"
    return f"[{_scalar(change.value)}]" if change.is_item else _scalar(change.value)


def _as_block(keys: tuple[str, ...], change: RecipeChange) -> list[str]:
    comment = f"  # {_reason(change)}" if change.reason else ""
    if not keys:
        return [f"- {_scalar(change.value)}{comment}"]
    if len(keys) > 1 or change.is_item:
        return [f"{_scalar(keys[0])}:", *(f"  {line}" for line in _as_block(keys[1:], change))]
    if "\n" in change.value and change.value.replace("\n", "").isprintable():
        head = f"{_scalar(keys[0])}: |{'' if change.value.endswith(chr(10)) else '-'}{comment}"
        return [head, *(f"  {line}" for line in change.value.splitlines())]
    return [f"{_scalar(keys[0])}: {_scalar(change.value)}{comment}"]


def _commented(text: str, after: int, change: RecipeChange) -> str:
    end = text.index("\n", after)
    if _reason(change) in text[after:end]:
        return text
    return f"{text[:end]}{'; ' if ' #' in text[after:end] else '  # '}{_reason(change)}{text[end:]}"


def _reason(change: RecipeChange) -> str:
    """It may quote a log."""
    return "".join(each for each in " ".join(change.reason.split()) if each.isprintable())
