"""What the host reads of a project, in a tree that no container has touched."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from builder.containers.job_folder import MAX_READ_BYTES, JobFolder
from builder.disk import parse_toml
from builder.errors import FailedError
from builder.pipeline.environment.variables import SRC_DIR
from builder.sources.layout import leaves

LEGACY_BACKEND = "setuptools.build_meta:__legacy__"
_LEGACY_REQUIRES = ("setuptools>=40.8.0",)


@dataclass(frozen=True)
class SourceTree:
    """The patched source, as no container has seen it."""

    root: Path | None
    """None where `rvwheels test` has no need to fetch it."""
    subdir: str = "."
    commit: str | None = None


@dataclass(frozen=True)
class Project:
    root: Path
    """The whole source tree, on the host."""
    subdir: str
    pyproject: bytes = b""
    is_python_project: bool = False
    requires: tuple[str, ...] = _LEGACY_REQUIRES
    backend: str = LEGACY_BACKEND
    backend_path: tuple[str, ...] = ()
    workdir: str = "."
    """Where in the tree its scripts for cibuildwheel run."""

    @property
    def working_folder(self) -> str:
        """In the container. cibuildwheel calls it `{project}`."""
        return str(PurePosixPath(SRC_DIR, self.workdir))

    @property
    def folder(self) -> str:
        """In the container."""
        return str(PurePosixPath(SRC_DIR, self.subdir))

    @property
    def document(self) -> dict[str, Any]:
        return parse_toml(self.pyproject)

    def read(self, name: str) -> bytes | None:
        """A file by its path in the container, or from the project's folder. None if the tree lacks it."""
        path = PurePosixPath(self.folder, name)
        if "\0" in name or not path.is_relative_to(SRC_DIR):
            return None
        file = self.root / path.relative_to(SRC_DIR)
        if leaves(file, self.root):
            raise FailedError(f"{name} leads out of the source tree", "put the file itself there")
        if not file.is_file():
            return None
        if file.stat().st_size > MAX_READ_BYTES:
            raise FailedError(f"{name} is larger than {MAX_READ_BYTES >> 20} MB")
        return file.read_bytes()


def read_project(job: JobFolder, subdir: str) -> Project:
    return project_in(job.shared / "src", subdir)


def project_in(root: Path, subdir: str) -> Project:
    bare = Project(root, subdir)
    found = {name: bare.read(name) for name in ("pyproject.toml", "setup.py", "setup.cfg")}
    project = replace(bare, pyproject=found["pyproject.toml"] or b"")
    try:
        table = project.document.get("build-system", {})
        return replace(
            project,
            is_python_project=any(content is not None for content in found.values()),
            requires=_strings(table.get("requires", list(_LEGACY_REQUIRES))),
            backend=_strings([table.get("build-backend", LEGACY_BACKEND)])[0],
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
