"""What commit 0a55a91 released, as facts of one line each: `subject: statement`.

The same functions described that commit for tests/data/released/, and describe today's code for the tests.
Every stored line must still be said, so an addition passes, and a removal or a change fails.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import json
import re
import tomllib
import types
import typing
from pathlib import Path

import typer.main
import yaml
from pydantic import BaseModel

from builder.cli.main import create_app
from builder.recipe.model import Recipe
from builder.record import Record
from builder.release.ledger import Ledger
from builder.wheel.audit import RULE_NAMES
from builder.workspace import Settings

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data/released"

PUBLIC_MODULES = (
    "builder.cli.main",
    "builder.errors",
    "builder.recipe.loading",
    "builder.recipe.model",
    "builder.record",
    "builder.release.ledger",
    "builder.wheel.audit",
    "builder.workspace",
)


def released(name):
    lines = (DATA / f"{name}.txt").read_text().splitlines()
    facts = [line for line in lines if line and not line.startswith("#")]
    assert facts, f"{name}.txt is empty"
    return facts


def subject_of(fact):
    return fact.partition(": ")[0]


def assert_kept(name, today):
    today = set(today)
    lost = [fact for fact in released(name) if fact not in today]
    subjects = set(map(subject_of, lost))
    instead = sorted(fact for fact in today - set(released(name)) if subject_of(fact) in subjects)
    assert not lost, "\n".join([f"{name}.txt:", *(f"- {f}" for f in lost), *(f"+ {f}" for f in instead)])


def expected(name):
    return json.loads((DATA / f"expected/{name}.json").read_text())


def cut_to(old, new):
    """`new` without the keys that were added since `old`, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict) and old:
        return {key: cut_to(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def _requires(subject, names):
    """On one line, so that a new required name changes it."""
    return f"{subject}: requires {', '.join(sorted(names)) or 'nothing'}"


# The command line


def command_facts(command=None, path="rvwheels"):
    command = command or typer.main.get_command(create_app())
    context = command.context_class(command, **command.context_settings)
    is_group = hasattr(command, "list_commands")
    yield f"{path}: {'group' if is_group else 'command'}"
    if not is_group and not context.allow_interspersed_args:
        yield f"{path}: takes no option after its first argument"
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    required = []
    for parameter in command.params:
        is_argument = parameter in arguments
        for name in [f"argument {arguments.index(parameter) + 1}"] if is_argument else parameter.opts:
            yield from (f"{path} {name}: {text}" for text in _parameter_facts(parameter, name))
        if parameter.required:
            required.append(name if is_argument else max(parameter.opts, key=len))
    yield _requires(path, required)
    for name in command.list_commands(context) if is_group else ():
        yield from command_facts(command.get_command(context, name), f"{path} {name}")


def _parameter_facts(parameter, name):
    kind = parameter.type_descriptor.annotation
    if typing.get_origin(kind) in (list, tuple):
        kind = typing.get_args(kind)[0]
    choices = [member.value for member in kind] if isinstance(kind, enum.EnumType) else typing.get_args(kind)
    if getattr(parameter, "is_flag", False):
        takes = "flag"
    else:
        how_many = "many" if parameter.multiple or parameter.nargs == -1 else "one"
        takes = f"takes {how_many} {'choice' if choices else kind.__name__}"
    limits = "".join(
        f", {end} {value}" for end in ("min", "max") if (value := getattr(parameter, end)) is not None
    )
    yield f"{takes}{limits}, " + ("required" if parameter.required else f"default {_json(parameter.default)}")
    yield from (f"choice {choice}" for choice in choices)
    yield from (f"same as {other}" for other in parameter.opts if other != name and name.startswith("-"))
    if takes.endswith("datetime"):
        yield from (f"format {text}" for text in parameter.type_descriptor.parameter_info.formats)


def _json(value):
    return json.dumps(value, default=str)


# Files: settings, recipes, records and ledgers


def schema_facts(schema, path, node=None):
    node = schema if node is None else node
    if "default" in node and not isinstance(node["default"], dict):
        yield f"{path}: default {_json(node['default'])}"
    if "$ref" in node:
        node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    for alternative in node.get("anyOf", ()):
        yield from schema_facts(schema, path, alternative)
    if "type" in node:
        yield f"{path}: type {node['type']}"
    yield from (f"{path}: choice {choice}" for choice in node.get("enum", ()))
    if "properties" in node:
        yield _requires(path, node.get("required", ()))
    children = {f".{name}": child for name, child in node.get("properties", {}).items()}
    values = next(iter(node.get("patternProperties", {}).values()), node.get("additionalProperties"))
    children |= {"[]": node.get("items"), ".*": values}
    for step, child in children.items():
        if isinstance(child, dict):
            yield from schema_facts(schema, path + step, child)


def _model_facts(model, path):
    return schema_facts(model.model_json_schema(), path)


# Identifiers that users write into recipes, queries and repository settings


def _package_files(pattern):
    return sorted((ROOT / "builder").rglob(pattern))


def identifier_facts():
    yield from (f"audit rule: {name}" for name in RULE_NAMES)
    for file in _package_files("*.toml"):
        for signature in tomllib.loads(file.read_text()).get("signature", ()):
            blamed = "the infrastructure" if signature.get("infrastructure") else "the package"
            yield f"cause {signature['id']}: blames {blamed}"


def workflow_facts():
    for file in sorted([*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob(".github/actions/*/action.yml")]):
        name, document = file.relative_to(ROOT), yaml.safe_load(file.read_text())
        triggers = document.get(True, {})  # YAML reads the key `on` as true
        yield from (f"{name}: starts on {trigger}" for trigger in triggers)
        inputs = (triggers.get("workflow_dispatch") or document).get("inputs", {})
        for key, field in inputs.items():
            kind, default = field.get("type", "string"), _json(field.get("default", ""))
            yield f"{name} input {key}: type {kind}, default {default}"
        yield _requires(name, [key for key, field in inputs.items() if field.get("required")])
        for used in sorted(set(re.findall(r"\b(?:vars|secrets)\.[A-Z_]+", file.read_text()))):
            yield f".github: reads {used}"


def named_variables():
    """Every text in the host's code that is spelt like a variable's name, and nothing else."""
    for file in _package_files("*.py"):
        if "guest" not in file.relative_to(ROOT).parts:
            yield from re.findall(r'"([A-Z][A-Z0-9_]+|[a-z]+_proxy)"', file.read_text())


# The Python interface


def defined_names(module):
    """The public names that a module's own text binds, or lists in `__all__`."""
    module = importlib.import_module(module)
    names = list(getattr(module, "__all__", ()))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names += [target.id for target in getattr(node, "targets", None) or [node.target]]
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def python_facts(module, names):
    """A name may be defined anywhere, as long as the module offers it."""
    module = importlib.import_module(module)
    for name in names:
        if hasattr(module, name):
            yield from _object_facts(name, getattr(module, name))


def _object_facts(name, value):
    if typing.get_origin(value) is typing.Literal:
        yield from (f"{name}: choice {choice}" for choice in typing.get_args(value))
    elif typing.get_origin(value):
        yield f"{name}: alias of {_type_text(value)}"
    elif inspect.isclass(value):
        yield from _class_facts(name, value)
    elif callable(value):
        yield from _function_facts(name, value)
    elif isinstance(value, tuple):
        yield from (f"{name}: tuple with {item!r}" for item in value)
    else:
        yield f"{name}: is {value!r}"


def _class_facts(name, kind):
    yield f"{name}: class"
    for base in kind.__mro__[1:-1]:
        if (text := _type_text(base)) != "internal":
            yield f"{name}: subclass of {text}"
    if issubclass(kind, BaseModel):
        fields = kind.model_fields
        yield _requires(name, [key for key, field in fields.items() if field.is_required()])
        for key in ("frozen", "extra", "validate_by_name", "serialize_by_alias"):
            if key in kind.model_config:
                yield f"{name}: {key} is {kind.model_config[key]!r}"
        for key, field in fields.items():
            default = field.get_default(call_default_factory=True)
            given = "required" if field.is_required() else f"default {_value_text(default)}"
            yield f'{name}.{key}: field "{field.alias or key}", {_type_text(field.annotation)}, {given}'
    else:
        yield from _parameter_list(name, kind)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        yield from (f"{name}.{f.name}: field, {_type_text(hints[f.name])}" for f in dataclasses.fields(kind))
    own = [base for base in kind.__mro__ if _is_ours(base)]
    for key in sorted({key for base in own for key in vars(base) if not key.startswith(("_", "model_"))}):
        member = inspect.getattr_static(kind, key)
        if isinstance(member, property | functools.cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            yield f"{name}.{key}: property, {_result_text(getter)}"
        else:
            yield from _object_facts(f"{name}.{key}", getattr(kind, key))


def _function_facts(name, function):
    yield f"{name}: returns {_result_text(function)}"
    yield from _parameter_list(name, function)


def _parameter_list(name, function):
    required = []
    for position, (key, parameter) in enumerate(inspect.signature(function).parameters.items(), 1):
        kind = parameter.kind.description + ("" if parameter.kind.name == "KEYWORD_ONLY" else f" {position}")
        if parameter.default is not parameter.empty:
            kind += f", default {_value_text(parameter.default)}"
        elif not parameter.kind.name.startswith("VAR_"):
            required.append(key)
        yield f"{name}({key}): {kind}"
    yield _requires(name, required)


def _result_text(function):
    written = inspect.unwrap(function).__annotations__.get("return", typing.Any)
    try:
        return _type_text(typing.get_type_hints(inspect.unwrap(function)).get("return", typing.Any))
    except NameError:  # an annotation names what is imported only for the type checker
        return written if isinstance(written, str) else _type_text(written)


def _value_text(value):
    return f"{type(value).__name__}()" if isinstance(value, BaseModel) else repr(value)


def _is_ours(kind):
    return getattr(kind, "__module__", "").partition(".")[0] == "builder"


def _type_text(kind):
    """Without module paths. The names of internal classes, and the choices of a Literal, are left open."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return _type_text(arguments[0])
    if origin is typing.Literal:
        return "Literal"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(sorted(set(map(_type_text, arguments)), key=lambda text: (text == "None", text)))
    if origin:
        return f"{origin.__name__}[{', '.join(map(_type_text, arguments))}]"
    if _is_ours(kind) and kind.__name__ not in _public_classes():
        return "internal"
    return {type(None): "None", None: "None", ...: "..."}.get(kind) or kind.__name__


@functools.cache
def _public_classes():
    """Those of the release: a class that becomes public later was internal when the facts were stored."""
    names_of = released_names if (DATA / "python").is_dir() else defined_names
    return {name for module in PUBLIC_MODULES for name in names_of(module)}


def released_names(module):
    return list(dict.fromkeys(re.match(r"\w+", fact)[0] for fact in released(f"python/{module}")))


INTERFACE = {
    "commands": command_facts,
    "settings": lambda: _model_facts(Settings, "tool.rvwheels"),
    "recipe": lambda: _model_facts(Recipe, "recipe"),
    "record": lambda: _model_facts(Record, "record"),
    "ledger": lambda: _model_facts(Ledger, "ledger"),
    "identifiers": identifier_facts,
    "workflows": workflow_facts,
}
