"""SPDX licence expressions: checking one, and reading one from the looser names that people write."""

import re

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression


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
