"""Licence statements as people and distributions write them ("GPL-2+ or Expat", "LGPLv2+"), read as SPDX."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

# Licences that make whoever passes on a binary answer for its source.
_COPYLEFT = re.compile(r"(?i)GPL|General.Public|\b(MPL|EPL|CPL|CDDL|EUPL|OSL|QPL|Sleepycat|CeCILL(?!-B))")
_GNU = re.compile(r"(?i)(A?GPL|LGPL|GFDL)[-v ]*(\d)(?:\.(\d))?(\+)?")
_ALIASES = {
    "expat": "MIT",
    "mit/x11": "X11",
    "apache-2": "Apache-2.0",
    "asl 2.0": "Apache-2.0",
    "artistic": "Artistic-1.0-Perl",
    "artistic-2": "Artistic-2.0",
    "bsd-2": "BSD-2-Clause",
    "bsd-3": "BSD-3-Clause",
    "boost": "BSL-1.0",
    "cc0": "CC0-1.0",
    "mpl-2": "MPL-2.0",
    "mplv2.0": "MPL-2.0",
    "openldap-2.8": "OLDAP-2.8",
    "pd": "LicenseRef-public-domain",
}
_LOOSEST_FIRST = (", or", ", and", "or", "and")
_MOST_TOKENS = 400


@dataclass(frozen=True)
class Terms:
    expression: str | None
    """SPDX. A licence that SPDX does not list is a `LicenseRef-`; None where the statement is prose."""
    copyleft: bool
    """Whether every choice that the licence offers asks for the source."""


def read_terms(statement: str) -> Terms:
    """Debian's comma binds more loosely than `and`, and `and` more tightly than `or`."""
    pieces = re.split(r"(?i)(,\s*(?:and|or)\s|[()]|(?<=[\s_)])(?:and|or)(?=[\s_(]))", statement)
    tokens = [" ".join(piece.replace(",", ", ").strip(" _\n\t").split()) for piece in pieces]
    tokens = [token for token in tokens if token]
    try:
        if len(tokens) <= _MOST_TOKENS:
            terms = _parse(tokens, _LOOSEST_FIRST)
            if not tokens:
                return terms
    except (IndexError, ValueError, RecursionError):
        pass
    return Terms(None, mentions_copyleft(statement))


def all_of(parts: Iterable[Terms]) -> Terms:
    return _joined("AND", list(parts))


def mentions_copyleft(text: str) -> bool:
    return _COPYLEFT.search(text) is not None


def _parse(tokens: list[str], operators: tuple[str, ...]) -> Terms:
    if not operators:
        return _operand(tokens)
    parts = [_parse(tokens, operators[1:])]
    while tokens and tokens[0].lower() == operators[0]:
        tokens.pop(0)
        parts.append(_parse(tokens, operators[1:]))
    return _joined(operators[0].strip(", ").upper(), parts)


def _operand(tokens: list[str]) -> Terms:
    token = tokens.pop(0)
    if token != "(":
        return Terms(_identifier(token), mentions_copyleft(token))
    inner = _parse(tokens, _LOOSEST_FIRST)
    if tokens.pop(0) != ")":
        raise ValueError("unbalanced")
    return inner


def _joined(operator: str, parts: list[Terms]) -> Terms:
    copyleft = (any if operator == "AND" else all)(part.copyleft for part in parts)
    texts = list(dict.fromkeys(part.expression for part in parts if part.expression))
    if len(texts) > 1:
        other = "OR" if operator == "AND" else "AND"
        texts = [f"({text})" if len(list(_operands(text, other))) > 1 else text for text in texts]
        texts = list(dict.fromkeys(operand for text in texts for operand in _operands(text, operator)))
    return Terms(f" {operator} ".join(texts) or None, copyleft)


def _operands(expression: str, operator: str) -> Iterator[str]:
    """Split at the outermost `operator`, so that a licence that many files share is named once."""
    pending: list[str] = []
    for piece in expression.split(f" {operator} "):
        pending.append(piece)
        text = f" {operator} ".join(pending)
        if text.count("(") == text.count(")"):
            yield text
            pending = []


def _identifier(name: str) -> str:
    # "GPL-2 or later" and "GPL-2 or, at your option, ..." are prose, not a choice between two licences.
    is_prose = len(name.split()) > 6 or re.match(r"(?i)(any )?(later|higher|newer)\b|[,)]|(and|or)$", name)
    plain = re.sub(r"[^A-Za-z0-9.]+", "-", name.replace("+", "-or-later")).strip("-")
    if is_prose or not plain:
        raise ValueError("not the name of a licence")
    if gnu := _GNU.fullmatch(name):
        name = f"{gnu[1]}-{gnu[2]}.{gnu[3] or 0}-{'or-later' if gnu[4] else 'only'}"
    try:
        return canonicalize_license_expression(_ALIASES.get(name.lower(), name))
    except InvalidLicenseExpression:
        return f"LicenseRef-{plain}"


def spdx_problem(expression: str) -> str | None:
    if _canonical(expression):
        return None
    guess = as_spdx(expression)
    fix = f'write "{guess}"' if guess else 'write it like "MIT OR Apache-2.0", or LicenseRef-<name>'
    return f'"{expression}" is not an SPDX expression; {fix}'


def as_spdx(text: str) -> str | None:
    """`Apache License 2.0` is Apache-2.0. A name that fits several licences, such as `BSD`, gives None."""
    if len(text) > 1000:
        return None
    respelt = []
    for part in re.split(r"\s+(and|or)\s+", text.strip(), flags=re.I):
        words = re.sub(r"\b(the|software|licen[cs]e|version)\b|,", " ", part, flags=re.I).split()
        respelt.append("-".join(words))
    return _canonical(text) or _canonical(" ".join(respelt))


def _canonical(expression: str) -> str | None:
    try:
        return canonicalize_license_expression(expression)
    except InvalidLicenseExpression:
        return None
