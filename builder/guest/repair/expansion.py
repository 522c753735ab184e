"""`$NAME` in a recipe's text: in `env` on the host, and in licence paths in the container."""

from __future__ import annotations

import re
from collections.abc import Mapping

_REFERENCE = re.compile(r"\$\$|\\\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_FOR_THE_LOADER = ("ORIGIN",)


def expand_text(text: str, env: Mapping[str, str], *, strict: bool = False) -> str:
    """No command is run. A name that is unset and has no default is empty, or with `strict` a KeyError."""

    def substitute(match: re.Match[str]) -> str:
        name, default = match[1] or match[2], match[3]
        if name is None:
            return "$"
        if name in _FOR_THE_LOADER and name not in env:
            return match[0]
        if strict and default is None:
            return env[name]
        return env.get(name) or default or ""

    return _REFERENCE.sub(substitute, text)
