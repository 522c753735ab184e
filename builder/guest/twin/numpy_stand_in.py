"""NumPy without its native code, for a Python on the host's CPU.

A build mostly asks NumPy only where its headers are, or runs f2py, which is pure Python. NumPy's modules for
the host would serve for more, but with the host's `long double` and the features of its CPU.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

NAME = "numpy"
HEADERS = ("_core/include", "core/include")


class NumPyStandIn:
    """An import finder. Any other use of the package calls `refuse`, with the reason."""

    def __init__(self, prefix: str, refuse: Callable[[str], NoReturn], names: dict[str, object]) -> None:
        self.names = names
        self.prefix = prefix
        self.refuse = refuse

    def find_spec(self, name: str, *_: Any) -> Any:
        spec: Any = PathFinder.find_spec(name) if name == NAME else None
        if spec is None or not str(spec.origin).startswith(f"{self.prefix}/"):
            return None
        spec.loader.exec_module = self.fill
        return spec

    def fill(self, module: Any) -> None:
        places = [f"{module.__path__[0]}/{folder}" for folder in HEADERS]
        headers = next(filter(os.path.isdir, places), None) or self.refuse(f"imports {NAME}")
        vars(module).update(self.names)
        module.get_include = lambda: headers
        module.__version__ = import_module(f"{NAME}.version").version
        module.__getattr__ = lambda name: self.refuse(f"uses {NAME}.{name}")


def enable(prefix: str, refuse: Callable[[str], NoReturn], **names: object) -> None:
    """`names` are further attributes of the package."""
    sys.meta_path.insert(0, NumPyStandIn(prefix, refuse, names))
