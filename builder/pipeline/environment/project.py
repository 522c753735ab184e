"""What the host reads of a project before any container has touched it: its pyproject.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from builder.containers.job_folder import JOB, JobFolder
from builder.errors import FailedError

LEGACY_BACKEND = "setuptools.build_meta:__legacy__"
_LEGACY_REQUIRES = ["setuptools>=40.8.0"]


@dataclass(frozen=True)
class Project:
    folder: str
    """In the container."""
    pyproject: bytes
    is_python_project: bool
    requires: tuple[str, ...]
    backend: str
    backend_path: tuple[str, ...]


def read_project(job: JobFolder, subdir: str) -> Project:
    relative = PurePosixPath("src", subdir)
    names = job.names(str(relative))
    text = job.read(str(relative / "pyproject.toml")) if "pyproject.toml" in names else b""
    try:
        table = tomllib.loads(text.decode("utf-8-sig")).get("build-system", {})
        backend = table.get("build-backend", LEGACY_BACKEND)
        return Project(
            folder=f"{JOB}/{relative}",
            pyproject=text,
            is_python_project=bool({"pyproject.toml", "setup.py", "setup.cfg"} & set(names)),
            requires=_strings(table.get("requires", _LEGACY_REQUIRES)),
            backend=_strings([backend])[0],
            backend_path=_strings(table.get("backend-path", [])),
        )
    except (ValueError, AttributeError) as error:
        raise FailedError(
            f"the project's pyproject.toml cannot be read: {error}", "correct it with a patch"
        ) from error


def _strings(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f"[build-system] holds {value!r} where text is expected")
    return tuple(value)
