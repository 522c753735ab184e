"""`packages/failed/`: versions that a farm could not release, and that `matrix` leaves out for now."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.version import Version
from pydantic import ValidationError

from builder import __version__
from builder.cache import key_of
from builder.disk import listed, walked, write_atomically
from builder.errors import InputError
from builder.recipe.loading import find_recipe
from builder.recipe.model import Pinned, PinnedRecipe
from builder.record import RECORD_SUFFIX, Fact, Record, read_record
from builder.release.ledger import missing_pythons, read_ledger, unserved
from builder.sources.http import without_secrets
from builder.sources.libraries import libraries_of, library_patches
from builder.sources.patches import read_patches
from builder.workspace import Workspace

MAX_ATTEMPTS = 5
"""For what another run may fix: a time limit, as the compiler cache is kept, or a machine's fault."""

_ONLY_DESCRIBES = {"notes", "deprecated", "warning", "pythons"}
_SETTINGS = {
    "image",
    "manylinux_image",
    "accel",
    "extra_indexes",
    "runner",
    "native_runner",
    "test_machine",
    "tests",
}


class FailureNote(Fact):
    pythons: tuple[str, ...]
    problem: str
    run_url: str | None = None
    attempts_left: int
    needs: tuple[str, ...] = ()
    """Requirements that were built for it, and failed."""
    inputs: str


def fingerprint(workspace: Workspace, pinned: PinnedRecipe, needs: Sequence[str] = ()) -> str:
    """A hash of all that the workspace gives to a version's builds. It needs no network."""
    return key_of(
        __version__,
        workspace.settings.model_dump(include=_SETTINGS, exclude_defaults=True),
        _own_inputs(workspace, pinned),
        [list(_inputs_of_requirement(workspace, name)) for name in needs],
    )[:32]


def _own_inputs(workspace: Workspace, pinned: PinnedRecipe) -> list[object]:
    inputs: list[object] = [pinned.model_dump(mode="json", exclude_defaults=True, exclude=_ONLY_DESCRIBES)]
    with suppress(InputError):  # the build will say what is wrong
        inputs.append([patch.fact for patch in read_patches(workspace.patches, pinned.name, pinned.version)])
        inputs += _files_of(workspace, pinned)
        for library in libraries_of(workspace, pinned):
            inputs.append(library.recipe.model_dump(mode="json", exclude_defaults=True))
            inputs.append([patch.fact for patch in library_patches(workspace, library)])
            inputs += _files_of(workspace, library.recipe)
    return inputs


def _files_of(workspace: Workspace, pinned: Pinned) -> list[object]:
    """Nothing unless its source is a folder."""
    if not pinned.source.path:
        return []
    from builder.sources.folder import read_folder

    written = (workspace.packages, workspace.state, workspace.wheelhouse)
    folder = workspace.root / Path(pinned.source.path).expanduser()
    return [read_folder(folder, written, pinned.source.workdir).files]


def _inputs_of_requirement(workspace: Workspace, name: str) -> Iterator[object]:
    with suppress(InputError):
        for release in read_ledger(workspace, name).versions.values():
            yield [file.filename for file in release.files]
        if recipe := find_recipe(workspace.recipes, name):
            yield from (_own_inputs(workspace, recipe.at(version)) for version in recipe.versions)


def _path(workspace: Workspace, pinned: PinnedRecipe) -> Path:
    return workspace.packages / "failed" / f"{pinned.canonical_name}-{Version(pinned.version)}.json"


def _valid_note(workspace: Workspace, pinned: PinnedRecipe) -> FailureNote | None:
    """None if the inputs have changed since. A damaged note costs no more than one build."""
    try:
        note = FailureNote.model_validate_json(_path(workspace, pinned).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return note if note.inputs == fingerprint(workspace, pinned, note.needs) else None


def standing_failure(
    workspace: Workspace, pinned: PinnedRecipe, pythons: Sequence[str]
) -> FailureNote | None:
    """Why building these Pythons of a version again would be in vain."""
    note = _valid_note(workspace, pinned)
    return note if note and note.attempts_left <= 0 and set(note.pythons) & set(pythons) else None


def records_in(folder: Path) -> list[Record]:
    """Oldest first."""
    found = []
    for top, _folders, _files in walked(folder) if listed(folder) else ():
        for path in listed(Path(top), f"[!.]*{RECORD_SUFFIX}"):
            with suppress(InputError):  # counts as a job that never ended
                found.append(read_record(path))
    return sorted(found, key=lambda record: record.started_at or record.queued_at)


def note_outcome(
    workspace: Workspace, pinned: PinnedRecipe, records: Sequence[Record], refusal: str | None
) -> FailureNote | None:
    """After a version was built and published as far as possible. `refusal` is why `publish` refused it."""
    name, path = pinned.canonical_name, _path(workspace, pinned)
    wanted = workspace.pythons_for(pinned, workspace.image_for(pinned))
    if not (missing := missing_pythons(workspace, name, pinned.version, wanted)):
        path.unlink(missing_ok=True)
        return None
    own = {r.python: r for r in records if r.name == name and Version(r.version) == Version(pinned.version)}
    made = [file.filename for record in own.values() for file in record.outputs if not record.failure]
    lacking = unserved(missing, made)
    ended = [own[python] for python in lacking if python in own]
    problem, is_final = (refusal, True) if refusal else _problem(ended, was_built=not lacking)
    earlier = _valid_note(workspace, pinned)
    attempts_left = 0 if is_final else max((earlier.attempts_left if earlier else MAX_ATTEMPTS) - 1, 0)
    needs = sorted({record.name for record in records if record.failure and record.name != name})
    note = FailureNote(
        pythons=missing if refusal else lacking or missing,
        problem=without_secrets(problem)[:500],
        run_url=next((record.context.url for record in own.values()), None),
        attempts_left=attempts_left,
        needs=tuple(needs),
        inputs=fingerprint(workspace, pinned, needs),
    )
    write_atomically(path, note.model_dump_json(indent=1) + "\n")
    return note


def _problem(ended: Sequence[Record], was_built: bool) -> tuple[str, bool]:
    """What kept these jobs from giving a wheel, and whether it would again."""
    failures = [record.failure for record in ended if record.failure]
    if failure := min(failures, key=lambda each: each.infrastructure or each.timed_out, default=None):
        return f"{failure.step}: {failure.line or failure.message}", not (
            failure.infrastructure or failure.timed_out
        )
    if ended and all(record.status == "skipped" for record in ended):
        return f"skipped: {ended[0].reason}", True
    return "the upload failed" if was_built else "the build was stopped before its end", False
