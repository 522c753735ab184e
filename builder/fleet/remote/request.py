"""What travels to a worker: a build, and the files of the workspace that it needs."""

import hashlib
import io
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from packaging.utils import canonicalize_name

from builder.dispatch.libraries import libraries_if_known
from builder.dispatch.order import QueuedBuild
from builder.dispatch.requirements.foreseen import parsed, requirements_of
from builder.errors import InputError
from builder.fleet.options import ExecutorOptions
from builder.fleet.remote.indexes import for_workers, travelling_files
from builder.fleet.remote.libraries import pack_libraries
from builder.pipeline.owner import place_of
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import Run
from builder.pythons import serves
from builder.recipe.loading import load_recipe, recipe_files
from builder.recipe.model import Pinned, PinnedRecipe
from builder.record import record_path
from builder.release.wheelhouse import Wheelhouse
from builder.sources.download import cached_download
from builder.sources.folder import read_folder
from builder.sources.git.mirror import is_local
from builder.sources.installers import InstallerSettings, installer_settings
from builder.wheel.metadata import read_metadata, requires_dist
from builder.workspace import Settings, Workspace

ROOT = PurePosixPath("up/up/up/up/workspace")
"""Deep enough for a source at `../project`. A recipe is never rewritten, since it goes into the wheel."""
OUT = "out"
TRIAL = "trial"
SDIST = "sdist"


@dataclass(frozen=True)
class BuildRequest:
    run: str
    queued_at: datetime
    choice: ExecutorOptions
    settings: Settings
    overridden: frozenset[str]
    place: tuple[str, ...]
    indexes: InstallerSettings
    options: Options
    build: PlannedBuild
    archive: bytes
    sha256: str
    folders: dict[str, str]
    """Each source folder in the archive, and the hash that it must have there."""
    libraries: dict[str, bytes] = field(default_factory=dict)


def pack_catalogue(workspace: Workspace) -> bytes:
    """All recipes, patches and local indexes, sent once: any of them may be needed for a requirement."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", dereference=True) as tar:
        for folder in filter(Path.is_dir, (workspace.recipes, workspace.patches)):
            tar.add(folder, str(ROOT / folder.name))
        for file, place in travelling_files(installer_settings()):
            tar.add(file, place)
    return buffer.getvalue()


class RequestPacker:
    def __init__(self, run: Run, choice: ExecutorOptions, wheelhouse: Wheelhouse) -> None:
        self._run = run
        self._choice = choice
        self._wheelhouse = wheelhouse
        self._recipes = recipe_files(run.workspace.recipes)

    def pack(self, queued: QueuedBuild) -> BuildRequest:
        run, workspace = self._run, self._run.workspace
        wheels, recipes = self._supplies(queued)
        trial = run.options.trial.source
        sources = {TRIAL: (trial, True)} if trial else {}
        libraries = libraries_if_known(run, queued.build)
        for recipe in (queued.build.recipe, *recipes, *(library.recipe for library in libraries)):
            for text, is_tree in _local_sources(recipe, own=not (trial and recipe is queued.build.recipe)):
                if (path := workspace.root / text).exists():
                    sources[_place_of(text)] = (path, is_tree)
        own = queued.build.recipe.source
        workdirs = {workspace.root / own.path: own.workdir} if own.path else {}
        buffer, folders = io.BytesIO(), {}
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for file in (*wheels, *map(record_path, wheels)):
                tar.add(file.resolve(), f"{OUT}/{file.name}")
            # A requirements file may have named it by a path or a URL, so that no index has it.
            pin = queued.build.recipe.sha256
            if queued.build.is_requirement and pin and (sdist := cached_download(workspace.cache, pin)):
                tar.add(sdist, f"{SDIST}/{sdist.name}")
            for place, (path, is_tree) in sources.items():
                if not is_tree:
                    tar.add(path.resolve(), place)
                    continue
                folder = read_folder(
                    path, (workspace.state, workspace.wheelhouse, workspace.cache), workdirs.get(path)
                )
                folders[place] = folder.sha256
                with TemporaryDirectory() as copy:
                    folder.unpack(Path(copy))
                    tar.add(copy, place)
        archive = buffer.getvalue()
        return BuildRequest(
            run=run.id,
            queued_at=run.queued_at,
            choice=self._choice,
            settings=workspace.settings,
            overridden=workspace.overridden,
            place=place_of(workspace),
            indexes=for_workers(installer_settings()),
            options=run.options,
            build=queued.build,
            archive=archive,
            sha256=hashlib.sha256(archive).hexdigest(),
            folders=folders,
            libraries=pack_libraries(workspace.cache, [library.inputs for library in libraries]),
        )

    def _supplies(self, queued: QueuedBuild) -> tuple[list[Path], list[PinnedRecipe]]:
        """Delivered wheels of its requirements and of theirs, and the recipes of those that have none."""
        build, wheels, recipes = queued.build, [], []
        seen, pending = {build.recipe.canonical_name}, list(queued.requires)
        while pending:
            if (name := canonicalize_name(pending.pop())) in seen:
                continue
            seen.add(name)
            usable = self._wheelhouse.usable(name)
            fitting = [wheel for wheel in usable if any(serves(wheel.name, each) for each in build.pythons)]
            wheels += fitting
            pending += [
                each.name for wheel in fitting for each in parsed(requires_dist(read_metadata(wheel)))
            ]
            is_covered = all(any(serves(wheel.name, each) for wheel in fitting) for each in build.pythons)
            for recipe in () if is_covered else self._versions_of(name):
                recipes.append(recipe)
                needed = requirements_of(self._run.workspace, recipe, build.pythons, self._wheelhouse)
                pending += [each.name for each in needed.in_effect]
        return wheels, recipes

    def _versions_of(self, name: str) -> list[PinnedRecipe]:
        with suppress(InputError, KeyError):
            recipe = load_recipe(self._recipes[name])
            return [recipe.at(version) for version in recipe.versions]
        return []


def _local_sources(recipe: Pinned, own: bool) -> Iterator[tuple[str, bool]]:
    """Paths relative to the workspace, and whether each is a working tree. Absolute ones do not travel."""
    source = recipe.source
    named = [(each.git or each.url, False) for each in recipe.resources.values()]
    if own:
        url = source.url and source.url.replace("{version}", recipe.version)
        named += [(source.path, True), (source.git or url, False)]
    for text, is_tree in named:
        if text and (is_tree or is_local(text)) and not text.startswith(("/", "~", "file://")):
            yield text, is_tree


def _place_of(text: str) -> str:
    place = posixpath.normpath(ROOT / text)
    if not place.startswith(f"{ROOT.parts[0]}/"):
        raise InputError(f'the source "{text}" lies too far above the workspace to travel to a worker')
    return place
