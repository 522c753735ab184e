"""The `${{ }}` expressions of GitHub Actions, as far as our workflows use them."""

import json
import math
import re

_TOKEN = re.compile(r"\s*('(?:[^']|'')*'|[A-Za-z_][\w-]*|\d+|&&|\|\||[=!<>]=|\S)")
_LITERALS = {"true": True, "false": False, "null": None}


def as_text(value):
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def is_true(value):
    return isinstance(value, list | dict) or bool(value)


def _number(value):
    try:
        return float(value or 0)
    except (TypeError, ValueError):
        return math.nan


def _equal(one, other):
    if isinstance(one, str) and isinstance(other, str):
        return one.lower() == other.lower()
    return _number(one) == _number(other)


_OPERATORS = [
    {"||": lambda one, other: one if is_true(one) else other},
    {"&&": lambda one, other: other if is_true(one) else one},
    {"==": _equal, "!=": lambda one, other: not _equal(one, other)},
    {"<=": lambda one, other: _number(one) <= _number(other)},
]
_FUNCTIONS = {
    "format": lambda text, *values: text.format(*map(as_text, values)),
    "fromJSON": json.loads,
    "join": lambda items, separator: separator.join(items),
    "startsWith": lambda text, start: as_text(text).lower().startswith(start),
}


def evaluate(text, context):
    """`context` holds the contexts and the status functions. One that is not there is an error."""
    tokens = _TOKEN.findall(text)[::-1]

    def take(token):
        return bool(tokens) and tokens[-1] == token and tokens.pop()

    def binary(level=0):
        if level == len(_OPERATORS):
            return operand()
        value = binary(level + 1)
        while tokens and tokens[-1] in _OPERATORS[level]:
            value = _OPERATORS[level][tokens.pop()](value, binary(level + 1))
        return value

    def operand():
        token = tokens.pop()
        if token == "!":
            return not is_true(operand())
        if token == "(":
            value = binary()
            assert take(")"), text
        elif token[0] == "'":
            value = token[1:-1].replace("''", "'")
        elif token.isdecimal():
            value = int(token)
        elif take("("):
            arguments = []
            while not take(")"):
                arguments.append(binary())
                take(",")
            value = (_FUNCTIONS | context)[token](*arguments)
        else:
            value = (_LITERALS | context)[token]
        while tokens and tokens[-1] in ".[":
            if tokens.pop() == ".":
                value = (value or {}).get(tokens.pop())
            else:
                value = dict(enumerate(value or ())).get(binary())
                assert take("]"), text
        return value

    value = binary()
    assert not tokens, text
    return value


def expand(value, context):
    """A value that is one whole expression keeps that expression's type."""
    if isinstance(value, dict):
        return {key: expand(item, context) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{\{((?:(?!\}\}).)*)\}\}", value):
        return evaluate(whole[1], context)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: as_text(evaluate(found[1], context)), value)


def holds(condition, context, failed, passed):
    """An `if`. Without a status function of its own, it needs all before it to have passed."""
    text = re.sub(r"^\$\{\{|\}\}$", "", as_text(condition) or "true")
    if not (passed or re.search(r"\b(always|cancelled|failure)\(", text)):
        return False
    status = {"always": lambda: True, "cancelled": lambda: False, "failure": lambda: failed}
    return is_true(evaluate(text, context | status))
