"""A project's `repair-wheel-command`. rvwheels takes its variables and options, and does not run it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import bashlex

_NOT_IN_THE_WHEEL = {"-v", "--verbose", "--only-plat", "--disable-isa-ext-check", "--allow-pure-python-wheel"}
_NOT_IN_THE_WHEEL_WITH_A_VALUE = {"-w", "--wheel-dir", "--plat", "-z", "--zip-compression-level"}
_LAUNCHER = re.compile(r"(?:(?:\S*/)?python[\d.]* -m|pipx run|uvx|uv tool run) ")
# These only look at a wheel, install a tool for that, or stand in for the repair.
_CHANGES_NOTHING = re.compile(
    r"(?:abi3audit|auditwheel (?:-\w+ )*show|twine check|check-wheel-contents|pydistcheck"
    r"|echo|printf|ls|true|set|unzip -l|zipinfo|zipfile -l|(?:uv )?pip[\d.]* install"
    r"|(?:cp|mv) (?:-\w+ )*\{wheel\} \{dest_dir\}/?) "
)


@dataclass
class RepairCommand:
    assignments: list[str] = field(default_factory=list)
    """As the shell reads them: they may hold `$(…)`."""
    exclude: list[str] = field(default_factory=list)
    strip: bool = False
    left_out: list[str] = field(default_factory=list)
    """Commands and options that leave the wheel as it is."""
    unknown: list[str] = field(default_factory=list)
    """Those that may change the wheel, and cannot be followed."""


def read_repair_command(script: str) -> RepairCommand:
    found = RepairCommand()
    if not script.strip():
        return found
    try:
        trees = bashlex.parse(script.strip())
    except Exception:  # it raises errors of many kinds for what it cannot parse
        return RepairCommand(unknown=[script.strip()])
    for node in _commands(trees):
        _read_command(script.strip(), node, found)
    return found


def _commands(nodes: list[Any]) -> Iterator[Any]:
    for node in nodes:
        if node.kind == "list":
            yield from _commands(node.parts)
        elif node.kind != "operator":
            yield node


def _read_command(script: str, node: Any, found: RepairCommand) -> None:
    whole = script[slice(*node.pos)]
    if node.kind != "command":
        found.unknown.append(whole)
        return
    assignments: list[str] = []
    words: list[str] = []
    for part in (part for part in node.parts if part.kind != "redirect"):
        text = script[slice(*part.pos)]
        if words or not (re.match(r"\w+=", text) or text in ("env", "export")):
            words.append(part.word)
        elif "=" in text:
            assignments.append(text)
    line = " ".join(words) + " "
    if launcher := _LAUNCHER.match(line):
        words, line = words[launcher[0].count(" ") :], line[launcher.end() :]
    is_repair = "repair" in words and PurePosixPath(words[0]).name == "auditwheel"
    if is_repair or not words:
        found.assignments += assignments
        _read_options([word for word in words[1:] if word not in ("repair", "{wheel}")], found)
    elif _CHANGES_NOTHING.match(line):
        found.left_out.append(whole)
    else:
        found.unknown.append(whole)


def _read_options(words: list[str], found: RepairCommand) -> None:
    remaining = iter(words)
    for word in remaining:
        option, _, value = word.partition("=")
        if option == "--exclude" or option in _NOT_IN_THE_WHEEL_WITH_A_VALUE:
            value = value or next(remaining, "")
        if option == "--exclude" and not set(value) & set("$`"):
            found.exclude.append(value)
        elif option == "--strip":
            found.strip = True
        elif option in _NOT_IN_THE_WHEEL | _NOT_IN_THE_WHEEL_WITH_A_VALUE:
            if option not in ("-w", "--wheel-dir", "-v"):
                found.left_out.append(option)
        else:
            found.unknown.append(f"{option} {value}".strip())
