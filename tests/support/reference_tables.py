"""The generated tables of settings, variables, record fields and causes of failures."""

import ast
import inspect
import itertools
import re
import tomllib
from pathlib import Path
from typing import get_args

from builder import record
from builder.diagnosis.signatures import known_failures
from builder.workspace import WORKSPACE_SETTINGS, Settings

VARIABLES = tomllib.loads(Path(__file__).with_name("variables.toml").read_text())


def _table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return ["| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines]


def settings_reference():
    rows = []
    for field in Settings.model_fields.values():
        default = "" if field.default in (None, ()) else f"`{field.default}`".replace("True", "true")
        rows.append(
            [f"`{field.alias}`", default, "yes" * (field.alias in WORKSPACE_SETTINGS), field.description]
        )
    lines = ["## Settings", "", *_table(["Setting", "Default", "In a workspace", "Meaning"], rows)]
    for heading, variables in VARIABLES.items():
        rows = [[", ".join(f"`{name}`" for name in names.split()), text] for names, text in variables.items()]
        lines += ["", f"## {heading}", "", *_table(["Variable", "Meaning"], rows)]
    return lines


def cause_table():
    rows = {}
    for signature in known_failures().signatures:
        marks = ["infrastructure"] * signature.infrastructure + ["safe"] * signature.safe
        texts = [
            re.sub(r"<(\w+)>", lambda name: name[1].upper(), text)
            for text in (signature.summary, signature.fix)
        ]
        rows.setdefault(signature.id, [f"`{signature.id}`", ", ".join(marks), *texts])
    del rows["unknown"]
    return _table(["Cause", "Kind", "Meaning", "Fix"], [rows[cause] for cause in sorted(rows)])


def record_table():
    return _table(["Field", "Meaning"], list(_record_rows(record.Record, "")))


def _record_rows(model, above):
    documented = _field_docstrings(model)
    for name, field in model.model_fields.items():
        inner = list(_models_in(field.annotation))
        meaning = documented.get(name) or (inner and inner[0].__doc__) or ""
        is_shallow = inner and above and not _field_docstrings(inner[0])
        if is_shallow or (inner and above and inner[0] in (record.Origin, record.Requirement)):
            meaning, inner = f"{meaning} Has {', '.join(f'`{key}`' for key in inner[0].model_fields)}.", []
        yield [f"`{above}{name}`", " ".join(meaning.split())]
        for part in inner:
            yield from _record_rows(part, f"{above}{name}.")


def _models_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, record.Fact):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _field_docstrings(model):
    body = ast.parse(inspect.getsource(model)).body[0].body
    return {
        field.target.id: text.value.value
        for field, text in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
