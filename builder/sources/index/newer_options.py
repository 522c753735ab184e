"""The options of pip's requirements files that pip-requirements-parser does not know."""

import argparse
import shlex
from typing import NoReturn

import pip_requirements_parser as pip_parser

from builder.errors import InputError
from builder.sources.http import without_secrets


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def take_newer_options(text: str, place: str) -> tuple[str, dict[int, argparse.Namespace]]:
    """The text without these options but with the same line numbers, and the options by line."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("-C", "--config-settings", action="append", default=[], type=_key_and_value)
    parser.add_argument("--all-releases", action="append", default=[])
    parser.add_argument("--only-final", action="append", default=[])
    parser.add_argument("--no-require-hashes", action="store_true")
    lines, found = [""] * len(text.splitlines()), {}
    for item in pip_parser.preprocess(text):
        if not isinstance(item, pip_parser.TextLine):
            continue
        requirement, options = pip_parser.break_args_options(item.line)
        try:
            words = shlex.split(options)
            found[item.line_number], others = parser.parse_known_args(words)
        except ValueError as error:
            raise InputError(without_secrets(f'{place}:{item.line_number}: "{item.line}": {error}')) from None
        rest = item.line if others == words else f"{requirement} {shlex.join(others)}"
        lines[item.line_number - 1] = rest.strip()
    return "\n".join(lines), found


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("expected KEY=VALUE")
    return key, value
