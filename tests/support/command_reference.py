"""The generated part of docs/reference/commands.md: every command, argument and flag."""

import inspect
import re
from collections import Counter

import typer.main

from builder.cli.main import create_app


def command_reference():
    root = typer.main.get_command(create_app())
    commands = dict(sorted(_commands(root)))
    rows = {name: [_row(param, command) for param in command.params] for name, command in commands.items()}
    uses = Counter(row for own in rows.values() for row in own)
    shared = {
        row: row.split("`")[1].split(", ")[-1].split()[0] for row in uses if uses[row] > 3 and "`-" in row[:4]
    }
    lines = ["| Command | Job |", "|---|---|"]
    for name, command in commands.items():
        lines.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {_help(command).splitlines()[0]} |")
    lines += ["", "Before the command:", *_table([_row(param, root) for param in root.params])]
    lines += ["", "Several commands share these flags:", *_table(list(shared))]
    for name, command in commands.items():
        lines += ["", f"## {name}", "", f"    {_usage(name, command)}", "", _help(command)]
        lines += _table([row for row in rows[name] if row not in shared])
        if flags := [f"`{shared[row]}`" for row in rows[name] if row in shared]:
            lines += ["", f"Shared flags: {', '.join(flags)}."]
    return lines


def _commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _help(command):
    return inspect.cleandoc(command.help)


def _table(rows):
    return ["", "| Argument or flag | Meaning |", "|---|---|", *rows] if rows else []


def _is_argument(param):
    return param.param_type_name == "argument"


def _usage(name, command):
    required = [_spelling(p, command) for p in command.params if p.required and not _is_argument(p)]
    arguments = [
        _spelling(p, command) if p.required else f"[{_spelling(p, command)}]"
        for p in command.params
        if _is_argument(p)
    ]
    return " ".join(["rvwheels", name, *required, "[FLAGS]", *arguments])


def _spelling(param, command):
    if _is_argument(param):
        return (param.metavar or param.name.upper()) + ("…" if param.nargs == -1 else "")
    # Where a flag has no metavar, typer shows its choices, or else the name of a Python type.
    shown = param.get_help_record(typer.Context(command))[0]
    return re.sub(r"<(.*)>", lambda value: value[1] if "|" in value[1] else param.name.upper(), shown)


def _row(param, command):
    words = [param.help] if param.help else []
    if param.required and not (words and _is_argument(param)):
        words.append("Required.")
    if param.default is not False and param.default not in (None, ""):
        words.append(f"Default: `{param.default}`.")
    cells = [f"`{_spelling(param, command)}`", " ".join(words)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
