"""The files of a source tree that say how it is built. They are read, and never run."""

import re
from pathlib import Path

from builder.disk import walked

_SCRIPT = re.compile(
    r"CMakeLists\.txt|meson\.(build|options)|meson_options\.txt|configure(\.ac)?|(GNU)?[Mm]akefile(\.\w+)?"
    r"|pyproject\.toml|setup\.cfg|\.gitmodules|build\.rs|.*\.(cmake(\.in)?|wrap|sh|mk)"
)
# setup.py and what it imports: build_ext.py, _custom_build/backend.py, or any module beside it.
_PYTHON_SCRIPT = re.compile(
    r"(?i)([^/]*|.*(setup|build|backend|hook|tools?|scripts?|ci|dev)[^/]*(/[^/]+)?)\.py"
)
_ASIDE = re.compile(r"(?i)\.git|tests?|docs?|examples?|bench\w*")
_LOOKED_AT = 1 << 20
_MOST_SCRIPTS = 2000


def build_scripts(root: Path) -> dict[str, str]:
    """The text of each, by its path from `root`. The shallowest come first."""
    found = []
    for folder, inner, names in walked(root):
        inner[:] = [name for name in inner if not _ASIDE.fullmatch(name)]
        for path in (Path(folder, name) for name in names):
            is_script = _SCRIPT.fullmatch(path.name) or _PYTHON_SCRIPT.fullmatch(str(path.relative_to(root)))
            if is_script and not path.is_symlink() and path.is_file():
                found.append(path)
    texts = {}
    for path in sorted(found, key=lambda path: (len(path.parts), path))[:_MOST_SCRIPTS]:
        with path.open(errors="replace") as file:
            texts[str(path.relative_to(root))] = file.read(_LOOKED_AT)
    return texts
