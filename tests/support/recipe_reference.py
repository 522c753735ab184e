"""The manual's tables of the fields of recipes."""

import json

from builder.recipe.library import LibraryRecipe
from builder.recipe.model import Fields, Recipe

_SCHEMA = Recipe.model_json_schema()
_TYPES = {"string": "text", "boolean": "true, false", "integer": "number", "array": "list", "object": "map"}


def field_table():
    own_first = sorted(_SCHEMA["properties"], key=lambda name: name not in _SCHEMA["required"])
    rows = ["| Field | Value | Default | Meaning |", "|---|---|---|---|"]
    for name in own_first:
        rows += _rows(name, _SCHEMA["properties"][name])
    return rows


def library_table():
    """The fields that a package's recipe lacks."""
    schema, shared = LibraryRecipe.model_json_schema(), _SCHEMA["properties"].keys() - {"build"}
    rows = ["| Field | Value | Default | Meaning |", "|---|---|---|---|"]
    for name, field in schema["properties"].items():
        if name not in shared:
            rows += _rows(name, field, schema)
    return rows


def _rows(path, field, schema=_SCHEMA):
    values = field.get("additionalProperties")
    section = field.get("$ref") or (isinstance(values, dict) and values.get("$ref"))
    if "description" in field:
        default = field.get("default")
        shown = (
            f"`{json.dumps(default).strip(chr(34))}`"
            if not section and default not in (None, "", [], {})
            else ""
        )
        yield f"| `{path}` | {_kind(field)} | {shown} | {field['description']} |"
    if section:
        shared = {info.alias for info in Fields.model_fields.values()} if path == "versions" else set()
        for name, inner in schema["$defs"][section.rpartition("/")[2]]["properties"].items():
            if name not in shared:
                yield from _rows(f"{path}.{name}" if "$ref" in field else f"{path}.*.{name}", inner, schema)


def _kind(field):
    if choices := field.get("anyOf", [field])[0].get("enum"):
        return ", ".join(f"`{choice}`" for choice in choices)
    return _TYPES[field.get("anyOf", [field])[0].get("type", "object")]
