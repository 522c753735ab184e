"""What a build requires, as far as that can be read without running any of its code."""

import json
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from email.parser import BytesHeaderParser
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement

from builder.cache import key_of
from builder.disk import write_atomically
from builder.errors import RvwheelsError
from builder.fleet.shelf import Shelf
from builder.recipe.model import PinnedRecipe
from builder.sources.archive import Archive
from builder.sources.download import cached_download
from builder.sources.tree import fetch_sources, mirror_of
from builder.workspace import Workspace

_LINUX = {"platform_machine": "riscv64", "sys_platform": "linux", "platform_system": "Linux", "extra": ""}


def requirements_of(
    workspace: Workspace, recipe: PinnedRecipe, pythons: Iterable[str], shelf: Shelf
) -> list[Requirement]:
    texts = [
        text.replace("{version}", recipe.version) for text in (*recipe.build.requires, *recipe.test.requires)
    ]
    texts += sorted(shelf.needed_earlier(recipe.canonical_name))
    # A source that cannot be had is for the build itself to report.
    with suppress(RvwheelsError, OSError):
        texts += _declared(workspace, recipe)
    minors = [f"3.{python.removeprefix('cp3').removesuffix('t')}" for python in pythons]
    targets = [_LINUX | {"python_version": minor, "python_full_version": f"{minor}.0"} for minor in minors]
    found = []
    for requirement in parsed(texts):
        with suppress(ValueError, KeyError):
            if requirement.marker is None or any(map(requirement.marker.evaluate, targets)):
                found.append(requirement)
    return found


def parsed(texts: Iterable[str]) -> list[Requirement]:
    found = []
    for text in texts:
        with suppress(ValueError):
            found.append(Requirement(text))
    return found


def requires_dist(metadata: bytes) -> list[str]:
    return [str(text) for text in BytesHeaderParser().parsebytes(metadata).get_all("Requires-Dist", [])]


def _declared(workspace: Workspace, recipe: PinnedRecipe) -> list[str]:
    source = recipe.source
    file = PurePosixPath(source.subdir or ".", "pyproject.toml")
    if source.path:
        return _from_pyproject((workspace.root / Path(source.path).expanduser() / file).read_bytes())
    note = workspace.cache / "results" / "needs" / key_of(recipe.sha256, recipe.commit, file)
    with suppress(OSError, ValueError):
        return [str(text) for text in json.loads(note.read_bytes())]
    fetch_sources(recipe, workspace)
    texts = []
    if source.git:
        with suppress(RvwheelsError):
            blob = mirror_of(source.git, workspace).run("cat-file", "blob", f"{recipe.commit}:{file}")
            texts = _from_pyproject(blob.encode(errors="replace"))
    elif not source.subdir and (path := cached_download(workspace.cache, recipe.sha256 or "")):
        archive = Archive(path, path.name)
        texts = _from_pyproject(archive.read(file.name) or b"") + requires_dist(
            archive.read("PKG-INFO") or b""
        )
    write_atomically(note, json.dumps(texts))
    return texts


def _from_pyproject(content: bytes) -> list[str]:
    with suppress(ValueError, AttributeError, TypeError):
        table = tomllib.loads(content.decode("utf-8-sig"))
        to_build = table.get("build-system", {}).get("requires", [])
        return [str(text) for text in (*to_build, *table.get("project", {}).get("dependencies", []))]
    return []
