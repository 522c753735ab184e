"""Which crates a project needs, read from its sources as data, and the cargo settings that supply them."""

import json
import os
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from builder.containers.mounts import HOME, Mount
from builder.errors import FailedError
from builder.pipeline.job_folder import JobFolder
from builder.pipeline.project import Project
from builder.sources.crates import Crate, crates_folder, read_lock
from builder.sources.crates_settings import CONFIG_NAMES, DEFAULT_ID, DEFAULT_NAME, user_settings
from builder.sources.http import without_secrets

_TOP = PurePosixPath("src")


def supply_crates(
    cache: Path, folder: JobFolder, project: Project, *, network: bool, tell: Callable[[str], None]
) -> tuple[list[Mount], str]:
    """The directory sources to mount, and the text of the container's cargo configuration."""
    config = "" if network else "net.offline = true\n"
    start = PurePosixPath(project.folder).relative_to("/job")
    if _vendors_its_crates(folder, start):
        return [], config
    locks, settings = _lock_files(folder, project, start), user_settings()
    by_source: dict[str, list[Crate]] = {}
    for lock in locks:
        for crate in read_lock(folder.read(str(lock)), str(lock.relative_to(_TOP))):
            by_source.setdefault(crate.source, []).append(crate)
    if not locks and settings.source_for(DEFAULT_ID).kind == "directory":
        by_source[DEFAULT_ID] = []
    elif not locks and not network:
        tell("warning: no Cargo.lock, so no crates are fetched; add one in a patch, or set build.network")
    mounts: list[Mount] = []
    for source_id, crates in sorted(by_source.items()):
        if source_id.startswith("git+"):
            if not network:
                tell(f"warning: {crates[0].name} needs build.network, for {without_secrets(source_id)}")
            continue
        own = "crates" if source_id == DEFAULT_ID else f"crates-{len(mounts)}"
        mounts.append(Mount(crates_folder(cache, settings.source_for(source_id), crates), f"{HOME}/{own}"))
        replaced = DEFAULT_NAME if source_id == DEFAULT_ID else f"rvwheels-{own}-origin"
        if source_id != DEFAULT_ID:
            config += f"source.{replaced}.registry = {json.dumps(source_id.removeprefix('registry+'))}\n"
        config += f'source.{replaced}.replace-with = "rvwheels-{own}"\n'
        config += f'source.rvwheels-{own}.directory = "{HOME}/{own}"\n'
    return mounts, config


def _upwards(start: PurePosixPath) -> list[PurePosixPath]:
    return [place for place in (start, *start.parents) if place.is_relative_to(_TOP)]


def _vendors_its_crates(folder: JobFolder, start: PurePosixPath) -> bool:
    for place in _upwards(start):
        for name in set(CONFIG_NAMES) & set(folder.names(f"{place}/.cargo")):
            with suppress(FailedError, ValueError, KeyError, TypeError):
                sources = tomllib.loads(folder.read(f"{place}/.cargo/{name}").decode())["source"]
                return "directory" in sources[sources[DEFAULT_NAME]["replace-with"]]
    return False


def _lock_files(folder: JobFolder, project: Project, start: PurePosixPath) -> list[PurePosixPath]:
    """The one that belongs to the project's manifest. Where that is not known, all in the tree."""
    manifest = start / "Cargo.toml"
    with suppress(KeyError, TypeError):
        named = tomllib.loads(project.pyproject.decode("utf-8-sig"))["tool"]["maturin"]["manifest-path"]
        manifest = PurePosixPath(os.path.normpath(start / named))
    for place in _upwards(manifest.parent):
        if "Cargo.lock" in folder.names(str(place)):
            return [place / "Cargo.lock"]
    return sorted(
        PurePosixPath(Path(place, "Cargo.lock").relative_to(folder.shared))
        for place, _, names in os.walk(folder.shared / _TOP)
        if "Cargo.lock" in names and not Path(place, "Cargo.lock").is_symlink()
    )
