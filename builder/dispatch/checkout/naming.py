"""A project's name and version: from its files, from an earlier run, or from its backend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from builder.cache import key_of
from builder.errors import RvwheelsError
from builder.image_kinds import kind_of
from builder.pipeline.environment.project import Project
from builder.pipeline.events import JobResult
from builder.pipeline.identity import ask_backend
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.results import sources_of
from builder.pipeline.run import Run
from builder.record import Origin
from builder.store.code import building_code
from builder.store.entries import NoteEntry
from builder.wheel.metadata import metadata_field


@dataclass(frozen=True)
class Identity:
    name: str | None = None
    version: str | None = None

    @classmethod
    def in_metadata(cls, metadata: bytes | None) -> "Identity":
        if not metadata:
            return cls()
        return cls(metadata_field(metadata, "Name"), metadata_field(metadata, "Version"))


def stated(project: Project, *, is_archive: bool) -> Identity:
    """What is certain. A folder's PKG-INFO may be older than its files, so it is only a `guess`."""
    if is_archive and (metadata := project.read("PKG-INFO")):
        return Identity.in_metadata(metadata)
    table = project.document.get("project")
    if not isinstance(table, dict):
        return Identity()
    return Identity(table.get("name"), table.get("version"))


def guess(run: Run, build: PlannedBuild, pkg_info: bytes | None) -> Identity:
    """The cheapest good answer. It is empty if only the build can tell."""
    try:
        sources = sources_of(run, build)
    except RvwheelsError:
        return Identity()  # the build reports it
    key = _key_of(build, sources.origin, sources.state)
    if known := run.store.get(NoteEntry.IDENTITY, key, Identity):
        return known
    if pkg_info:
        return Identity.in_metadata(pkg_info)
    if run.options.is_dry_run:
        # Neither a requirement nor an interpreter may be compiled for the answer.
        run = replace(run, options=replace(run.options, build_deps=False))
        if not kind_of(build.image).is_ready(build.pythons[0]):
            return Identity()
    told = Identity.in_metadata(ask_backend(run, build, sources))
    if told.version:
        run.store.put(NoteEntry.IDENTITY, key, told)
    return told


def remember_identity(run: Run, build: PlannedBuild, results: Sequence[JobResult]) -> None:
    """If a wheel has corrected the guess, the next run must plan with that answer to find its result."""
    if not build.unsure_of:
        return
    source = build.recipe.source.model_dump(exclude_defaults=True)
    for result in results:
        inputs = result.record.inputs
        is_this_project = source.items() <= inputs.recipe.get("source", {}).items()
        if is_this_project and inputs.source and inputs.key:
            found = Identity(inputs.recipe["name"], inputs.recipe["version"])
            if found != Identity(build.recipe.name, build.recipe.version):
                run.store.put(NoteEntry.IDENTITY, _key_of(build, inputs.source, inputs.source_state), found)


def _key_of(build: PlannedBuild, source: Origin, state: str | None) -> str:
    recipe = build.recipe.model_dump(mode="json", exclude={"name", "version", "pythons", "test", "audit"})
    return key_of(recipe, source.model_dump(), state, building_code())
