"""Writing recipes as YAML, with ruamel.yaml. As when they are read, a scalar is always text."""

import io
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.emitter import RoundTripEmitter
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from builder.recipe.changes import RecipeFields

_PIN_FIELDS = {"sha256", "commit"}
# Needs no quotes: libffi-dev, or MIT OR Zlib. Not 1.10, -O2 or a: b.
_WORDS = re.compile(r"[A-Za-z_][\w.+/-]*( [\w.+/-]+)*", re.ASCII)
# Other YAML readers would take these for a truth value, or a hash such as e123… for a number.
_NOT_TEXT_ELSEWHERE = re.compile(r"(?i)yes|no|on|off|true|false|null|[0-9a-f]{40,}")


class _TextResolver(VersionedResolver):
    """Keeps the version 1.10 apart from 1.1."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and value not in ("", "<<"):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


class _SpacingEmitter(RoundTripEmitter):
    """Keeps two spaces before a comment when its line has grown."""

    def write_comment(self, comment: Any, pre: bool = False) -> None:
        if self.column and not pre:
            comment.start_mark.column = max(comment.start_mark.column, self.column + 2)
        super().write_comment(comment, pre)


def round_trip(indent: int = 2) -> YAML:
    """Loads a document with its comments and quotes, and dumps it with them."""
    yaml = YAML()
    yaml.Resolver = _TextResolver
    yaml.Emitter = _SpacingEmitter
    yaml.preserve_quotes = True
    yaml.width = 1 << 20
    yaml.indent(mapping=indent, sequence=indent + 2, offset=indent)
    return yaml


def dumped(document: Any, yaml: YAML | None = None) -> str:
    stream = io.StringIO()
    (yaml or round_trip()).dump(document, stream)
    return stream.getvalue()


def styled(value: Any, *, on_one_line: bool = False) -> Any:
    """`value` with the quotes and the layout that a person would give it."""
    collection: CommentedMap | CommentedSeq
    if isinstance(value, Mapping):
        collection = CommentedMap()
        for key, item in value.items():
            collection[styled(key, on_one_line=True)] = styled(item, on_one_line=on_one_line)
    elif isinstance(value, list | tuple):
        collection = CommentedSeq(styled(item, on_one_line=on_one_line) for item in value)
    elif isinstance(value, str):
        return _styled_text(value, on_one_line)
    else:
        return str(value).lower()  # a number, or true or false
    if on_one_line:
        collection.fa.set_flow_style()
    return collection


def _styled_text(text: str, on_one_line: bool) -> Any:
    if _WORDS.fullmatch(text) and not _NOT_TEXT_ELSEWHERE.fullmatch(text):
        return str(text)
    # A block cannot hold control characters, nor start with a blank.
    is_script = "\n" in text and text.replace("\n", "").isprintable() and not text[0].isspace()
    if is_script and not on_one_line and not text.endswith("\n\n"):
        return LiteralScalarString(text)
    return DoubleQuotedScalarString(text)


def styled_entry(entry: RecipeFields, *, on_one_line: bool | None = None) -> Any:
    """A value of `versions`, without its empty fields. By default a bare pin takes one line."""
    given = {name: value for name, value in entry.items() if value}
    if on_one_line is None:
        on_one_line = given.keys() <= _PIN_FIELDS
    return styled(given, on_one_line=on_one_line)


def entry_text(version: str, entry: RecipeFields, *, on_one_line: bool | None = None) -> str:
    return dumped({styled(version): styled_entry(entry, on_one_line=on_one_line)})


def recipe_text(fields: RecipeFields) -> str:
    """A whole recipe, with `versions` last. Fields without a value are left out."""
    document = styled({name: value for name, value in fields.items() if value and name != "versions"})
    document["versions"] = CommentedMap()
    for version, entry in fields["versions"].items():
        document["versions"][styled(version)] = styled_entry(entry)
    return dumped(document)


def as_advice(fields: RecipeFields) -> str:
    """Lines to paste into a recipe: one for each field, unless the field holds a script."""
    document = CommentedMap()
    for name, value in fields.items():
        document[name] = styled(value, on_one_line=not _has_script(value))
    return dumped(document).rstrip("\n")


def _has_script(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_has_script, value.values()))
    return isinstance(value, str) and "\n" in value
