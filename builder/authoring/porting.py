"""`rvwheels port`: from a package's name to its recipe file, or to an edit of the one that it has."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from builder.authoring.new import pure_versions, stated_name_and_license
from builder.authoring.recipe_editor import create_file, rewrite, with_changes
from builder.disk import write_atomically
from builder.dispatch.auto_image import needs_auto_image, with_its_packages, with_reachable_image
from builder.dispatch.image_pythons import with_the_images_pythons
from builder.dispatch.names import builds_for
from builder.dispatch.port.porting import Port, port
from builder.errors import RvwheelsError
from builder.pipeline.events import Message
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.recipe.changes import RecipeChange, applied, written_libraries
from builder.recipe.document import read_text
from builder.recipe.loading import LIBRARIES, label_of, recipe_files
from builder.recipe.model import PINS, Pinned
from builder.recipe.writing import recipe_text
from builder.sources.catalogue import patches_for
from builder.sources.index.repository import NoSourceError
from builder.sources.index.settings import configured_indexes
from builder.sources.libraries import NamedLibrary, libraries_of
from builder.spec import Spec

_DEFINING = ("source", "version", "sha256")
"""The changes with which porting starts a library's recipe."""


@dataclass(frozen=True)
class PortedPackage:
    name: str
    version: str | None
    status: Literal["ported", "not-needed", "stuck"]
    attempts: int = 0
    recipe: Path | None = None
    reason: str | None = None
    edit: str | None = None
    """For a recipe that exists: the change as a diff."""
    exit_code: int = 0


def with_image_to_port(run: Run, specs: Iterable[Spec]) -> Run:
    def is_needed(_: Run) -> bool:
        files = recipe_files(run.workspace.recipes)
        for spec in specs:
            with suppress(RvwheelsError):  # porting that package reports it
                if needs_auto_image(run, builds_for(run.workspace, spec, files.get(spec.name), run.options)):
                    return True
        return False

    return with_reachable_image(run, is_needed)


def port_package(run: Run, spec: Spec, *, write: bool) -> PortedPackage:
    """One package's failure does not stop the others."""
    try:
        return _port_package(run, spec, write)
    except RvwheelsError as error:
        reason = "; ".join(filter(None, [error.message, error.hint]))
        version, code = (error.version, 1) if isinstance(error, NoSourceError) else (None, error.exit_code)
        return PortedPackage(spec.name, version, "stuck", reason=reason, exit_code=code)


def _port_package(run: Run, spec: Spec, write: bool) -> PortedPackage:
    workspace = run.workspace
    existing = recipe_files(workspace.recipes).get(spec.name)
    if not existing and (pure := pure_versions(spec, configured_indexes(workspace.settings.extra_indexes))):
        return PortedPackage(
            spec.name, pure[-1], "not-needed", reason="upstream's wheel runs on every platform"
        )
    build, _ = with_the_images_pythons(run, builds_for(workspace, spec, existing, run.options)[-1])
    build = with_its_packages(run, build)
    if not existing:
        build = replace(build, recipe=stated_name_and_license(build.recipe, workspace))
    ended = port(run, build)
    outcome = PortedPackage(spec.name, build.recipe.version, "ported", ended.attempts, existing)
    if failed := ended.last.failed:
        reason = "\n".join(failed.explanation) or failed.record.reason
        return replace(outcome, status="stuck", reason=reason, exit_code=failed.exit_code or 1)
    if not any(result.wheels for result in ended.last.results):
        return replace(outcome, status="not-needed", reason=ended.last.results[0].record.reason)
    lacks = "; ".join(
        dict.fromkeys(d.message for each in ended.last.results for d in each.record.differences)
    )
    outcome = replace(outcome, reason=f"the wheel {lacks}" if lacks else None)
    if not existing:
        return replace(outcome, recipe=_write_new(run, build, ended))
    if not ended.last.changes:
        return replace(outcome, status="not-needed", reason="its recipe builds as it is")
    return replace(outcome, edit=_edit(run, build, existing, ended, write))


def _write_new(run: Run, build: PlannedBuild, ended: Port) -> Path:
    recipe, workspace = build.recipe, run.workspace
    path = workspace.recipes / f"{recipe.canonical_name}.yaml"
    text = with_changes(recipe_text(_fields_of(recipe)), label_of(path), recipe.version, _own_changes(ended))
    # Once the workspace has the recipe, the catalogue's patches no longer come with it.
    if build.origin == "catalogue":
        folder = workspace.patches / recipe.canonical_name / recipe.version
        for patch in patches_for(recipe, workspace)[0]:
            target = folder / Path(patch.fact.filename).name
            if not target.exists():
                write_atomically(target, patch.content)
    _write_libraries(run, build, ended)
    create_file(path, text)
    return path


def _own_changes(ended: Port) -> list[RecipeChange]:
    return [change for change in ended.last.changes if not change.of_library]


def _library_files(run: Run, build: PlannedBuild, ended: Port) -> dict[Path, str]:
    """The text of each library recipe that porting wrote, and has not given up since."""
    changes, files = ended.last.changes, {}
    written = [NamedLibrary(recipe, "port") for recipe in written_libraries(changes)]
    for library in libraries_of(run.workspace, applied(build.recipe, changes), written):
        if library in written:
            name, version = library.recipe.name, library.recipe.version
            path = run.workspace.recipes / LIBRARIES / f"{name}.yaml"
            own = [change for change in changes if change.of_library == name]
            (bare,) = written_libraries([change for change in own if change.location[0] in _DEFINING])
            others = [
                replace(change, of_library=None) for change in own if change.location[0] not in _DEFINING
            ]
            files[path] = with_changes(recipe_text(_fields_of(bare)), label_of(path), version, others)
    return files


def _write_libraries(run: Run, build: PlannedBuild, ended: Port) -> None:
    for path, text in _library_files(run, build, ended).items():
        create_file(path, text)
        run.report(Message(f"{build.label}: wrote {label_of(path)}"))


def _fields_of(recipe: Pinned) -> dict[str, object]:
    fields = recipe.model_dump(mode="json", exclude_defaults=True, exclude={"version", "warning"})
    pin = {name: fields.pop(name) for name in PINS if name in fields}
    return {"name": recipe.name} | fields | {"versions": {recipe.version: pin}}


def _edit(run: Run, build: PlannedBuild, path: Path, ended: Port, write: bool) -> str:
    def changed(text: str, label: str) -> str:
        return with_changes(text, label, build.recipe.version, _own_changes(ended))

    label = label_of(path)
    before = read_text(path, label)
    texts = {label: (before, changed(before, label))}
    texts |= {label_of(file): ("", text) for file, text in _library_files(run, build, ended).items()}
    lines: list[str] = []
    for name, (old, new) in texts.items():
        lines += difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm="")
    if write:
        _write_libraries(run, build, ended)
        rewrite(path, changed)
    return "\n".join(lines)
