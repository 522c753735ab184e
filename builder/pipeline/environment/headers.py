"""Noticing headers that have appeared since an object was cached.

ccache checks the headers that a compile read, but not those that it looked for in vain. A new one changes
the object if `__has_include` asks for it, or if it comes earlier in the search path than its namesake.
"""

import os
import re
from pathlib import Path

from builder.cache import key_of
from builder.containers.spec import ContainerSpec
from builder.pipeline.environment.project import Project
from builder.recipe.model import PinnedRecipe

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".inc", ".inl", ".ipp", ".tcc", ".def")
_CODE = (*_HEADERS, ".c", ".cc", ".cpp", ".cxx", ".c++", ".S", ".in", ".pyx", ".pxd", ".pxi")
# Matches __has_include("config.h") and __has_include(MACRO). It passes over <optional> and <sys/auxv.h>,
# which no build writes, and over `#define __has_include(x) 0`.
_PROBE = re.compile(
    rb"__has_include(?:_next)?\s*\((?!\s*<(?:[\w/]+|(?:sys|linux|asm)/[\w/.]+)>|\s*\w+\s*\)\s+0)"
)
_PYTHON_FOLDER = re.compile(r"python3\.\d+t?")


def surroundings_key(
    spec: ContainerSpec, recipe: PinnedRecipe, project: Project, job: Path, venv: Path
) -> str | None:
    """A key over all that decides which headers there are, for the job with this folder.

    None if the project's own code asks whether a header exists: its build may write that header at any time.
    """
    names = []
    for parent, folders, files in os.walk(job):  # follows no link
        if ".git" in folders:
            folders.remove(".git")
        folder = Path(parent)
        for name in files:
            if name.endswith(_CODE) and not folder.is_relative_to(venv) and _has_probe(folder / name):
                return None
            if name.endswith(_HEADERS) or "include" in folder.relative_to(job).parts:
                names.append(_PYTHON_FOLDER.sub("python", str((folder / name).relative_to(job))))
    scripts = recipe.build.model_dump(include={"before_all", "before_each", "run", "cibuildwheel_variables"})
    tools = project.document.get("tool")
    own_settings = tools.get("cibuildwheel") if isinstance(tools, dict) else None
    return key_of(sorted(names), spec.facts.packages, scripts, recipe.env, own_settings)


def _has_probe(file: Path) -> bool:
    """`before-all` may have left a link or a pipe under any name."""
    return not file.is_symlink() and file.is_file() and bool(_PROBE.search(file.read_bytes()))
