"""Publishing: ask every target about every file, then upload version by version, the ledger last.

The target, not the ledger, says what is still to be uploaded. So a run that was killed, or whose ledger was
never merged, is completed by the next one.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from builder.errors import FailedError, InputError, RvwheelsError
from builder.release.ledger import (
    BuildFacts,
    Ledger,
    ReleasedFile,
    SourceFile,
    check_writable,
    local_path,
    read_ledger,
    unserved,
    update_ledger,
)
from builder.release.publish.plan import Publication, Refusal
from builder.release.rivals import are_rivals, build_tag, outranks, pythons_served
from builder.release.targets import Destination
from builder.release.targets.folder import FolderTarget
from builder.release.targets.target import (
    REPLACEMENT_HINT,
    LocalFile,
    PublicFile,
    Target,
    VersionFiles,
    refuse_other_bytes,
)
from builder.release.yanking import with_yanks
from builder.wheel.metadata import metadata_field
from builder.workspace import Workspace

FileT = TypeVar("FileT", ReleasedFile, SourceFile)


@dataclass(frozen=True)
class FileOutcome:
    name: str
    version: str
    filename: str
    kind: Literal["wheel", "source"]
    status: Literal["planned", "uploaded", "unchanged"]
    url: str | None
    yanks: tuple[str, ...] = ()
    """The earlier wheels that are yanked for this one."""


@dataclass(frozen=True)
class Upload:
    """One version's files for one target, and what is there already."""

    target: Target
    batch: VersionFiles
    present: Mapping[str, PublicFile]


@dataclass(frozen=True)
class Route:
    publication: Publication
    uploads: Sequence[Upload]
    replaced: Mapping[str, str]
    """Published wheels that an installer might take in place of a new one, and that new one."""


def publish(
    workspace: Workspace,
    publications: Sequence[Publication],
    destination: Destination,
    report: Callable[[FileOutcome], None],
    *,
    dry_run: bool = False,
    relink: bool = False,
    keep_going: bool = False,
) -> list[Refusal]:
    """`relink` points the ledger at this destination, also for files first published elsewhere."""
    refused: list[Refusal] = []

    @contextmanager
    def alone(publication: Publication, checked: bool) -> Iterator[None]:
        try:
            yield
        except (RvwheelsError, OSError) as error:
            if not keep_going:
                raise
            refused.append(Refusal.of(*publication.built_by, error, checked))

    def is_refused(route: Route) -> bool:
        return any((each.name, each.version) == route.publication.built_by for each in refused)

    routes = []
    for publication in publications:
        with alone(publication, checked=False):
            uploads = _uploads(workspace, publication, destination)
            routes.append(Route(publication, uploads, _replaced(workspace, publication, uploads[-1])))
    for route in () if dry_run else routes:
        check_writable(workspace, route.publication.name)
        for upload in route.uploads:
            if len(upload.present) < len(upload.batch.items):
                upload.target.check_credentials()
    for route in itertools.filterfalse(is_refused, routes):
        with alone(route.publication, checked=True):
            stored = _present(route) if dry_run else _put(workspace, route, relink)
            for upload in route.uploads:
                for item in upload.batch.items:
                    report(_outcome(route, upload, item, stored.get(item.filename)))
    return refused


def _present(route: Route) -> dict[str, PublicFile]:
    return {name: file for upload in route.uploads for name, file in upload.present.items()}


def _put(workspace: Workspace, route: Route, relink: bool) -> dict[str, PublicFile]:
    name = route.publication.name
    stored: dict[str, PublicFile] = {}
    for upload in route.uploads:
        stored |= upload.target.put(upload.batch)
    reasons = {old: f"replaced by {new}" for old, new in route.replaced.items()}
    if reasons and isinstance(target := route.uploads[-1].target, FolderTarget):
        target.yank(name, reasons)
    update_ledger(
        workspace, name, lambda old: with_yanks(_recorded(route.publication, stored, relink, old), reasons)
    )
    return stored


def _replaced(workspace: Workspace, publication: Publication, upload: Upload) -> dict[str, str]:
    """Refuses a second wheel for a Python, unless its build tag says that it replaces the first."""
    known = read_ledger(workspace, publication.name).release(publication.version).files
    yanked = {file.filename for file in known if file.yank_reason is not None}
    live = sorted({*(file.filename for file in known), *upload.target.wheel_names(upload.batch)} - yanked)
    replaced: dict[str, str] = {}
    for item in publication.wheels:
        new = item.filename
        for file in known:
            if (file.filename, file.sha256) == (new, None) and file.size not in (None, item.size):
                raise FailedError(
                    f"{new} is in packages/{publication.name}.yaml already, with another size",
                    REPLACEMENT_HINT,
                )
        if new in yanked:
            continue
        rivals = [old for old in live if are_rivals(old, new)]
        tested = [
            test.python for test in publication.builds[new].tested if test.python in pythons_served(new)
        ]
        fills_a_gap = bool(unserved(tested, rivals))
        for old in rivals:
            if build_tag(new) > build_tag(old):
                replaced |= {} if outranks(new, old) else {old: new}
            elif new not in live and not fills_a_gap:
                raise FailedError(
                    f"{old} is published already, for the same Python as {new}", REPLACEMENT_HINT
                )
    return replaced


def _uploads(workspace: Workspace, publication: Publication, destination: Destination) -> list[Upload]:
    target, sources = destination.wheels, publication.sources
    if destination.sources and destination.sources.label != target.label:
        loads = [(destination.sources, sources), (target, publication.wheels)]
    elif target.holds_sources:
        loads = [(target, sources + publication.wheels)]
    else:
        listed = read_ledger(workspace, publication.name).release(publication.version).sources
        if not {item.filename for item in sources} <= {
            file.filename for file in listed if not local_path(file.url)
        }:
            raise InputError(
                f"{publication.name} {publication.version} bundles GPL or LGPL libraries, "
                f"and {target.label} cannot hold their sources",
                "add --sources-to dir:PATH or --sources-to github:OWNER/REPO",
            )
        loads = [(target, publication.wheels)]
    uploads = []
    for target, items in loads:
        if items:
            batch = VersionFiles(publication.name, publication.version, items)
            uploads.append(Upload(target, batch, target.find(batch)))
            refuse_other_bytes(batch, uploads[-1].present, target.label)
    return uploads


def _outcome(route: Route, upload: Upload, item: LocalFile, stored: PublicFile | None) -> FileOutcome:
    return FileOutcome(
        upload.batch.name,
        upload.batch.version,
        item.filename,
        "source" if item.metadata is None else "wheel",
        "unchanged" if item.filename in upload.present else "uploaded" if stored else "planned",
        stored.url if stored else None,
        tuple(old for old, new in route.replaced.items() if new == item.filename),
    )


def _recorded(
    publication: Publication, stored: Mapping[str, PublicFile], relink: bool, ledger: Ledger
) -> Ledger:
    release, facts = ledger.release(publication.version), publication.facts
    # Another run may have written the ledger since the plan read it.
    listed = {file.filename: PublicFile(file.url, file.sha256) for file in release.files if file.sha256}
    refuse_other_bytes(
        VersionFiles(publication.name, publication.version, publication.wheels), listed, "the ledger"
    )
    wheels = [
        _wheel_entry(item, stored[item.filename], publication.builds[item.filename])
        for item in publication.wheels
    ]
    sources = [
        SourceFile(filename=item.filename, url=found.url, sha256=item.sha256, size=item.size)
        for item in publication.sources
        if (found := stored.get(item.filename))
    ]
    changes = {
        "license": facts.license or release.license,
        "links": facts.links or release.links,
        "comment": release.comment or facts.comment,
        "warning": release.warning or facts.warning,
        "patches": tuple(sorted({*release.patches, *facts.patches})),
        "files": _merged(release.files, wheels, relink),
        "sources": _merged(release.sources, sources, relink),
        "sources_withheld": facts.sources_withheld,
    }
    return ledger.with_release(publication.version, release.model_copy(update=changes))


def _wheel_entry(item: LocalFile, stored: PublicFile, build: BuildFacts) -> ReleasedFile:
    return ReleasedFile(
        filename=item.filename,
        url=stored.url,
        sha256=item.sha256,
        size=item.size,
        requires_python=metadata_field(item.metadata, "Requires-Python"),
        upload_time=stored.time or datetime.now(UTC),
        metadata_sha256=item.metadata_sha256 if stored.metadata_sha256 == item.metadata_sha256 else None,
        build=build,
    )


def _merged(old: Sequence[FileT], new: Sequence[FileT], relink: bool) -> tuple[FileT, ...]:
    files = {file.filename: file for file in old}
    for file in new:
        known = files.setdefault(file.filename, file)
        if relink or known.sha256 is None or _is_better(local_path(file.url), local_path(known.url)):
            history = known.model_dump(
                include={"upload_time", "yank_reason"}, exclude_none=True, by_alias=False
            )
            files[file.filename] = file.model_copy(update=history)
        elif known.sha256 == file.sha256:
            files[file.filename] = known.model_copy(update=_corrections(known, file))
    return tuple(files.values())


def _corrections(known: FileT, file: FileT) -> dict[str, object]:
    """What follows from the bytes. uv refuses a download that is not of the size which the index gave."""
    if isinstance(file, SourceFile):
        return {"size": file.size}
    return {"size": file.size, "requires_python": file.requires_python}


def _is_better(new: Path | None, old: Path | None) -> bool:
    """The first address stays, unless it is a path and the new one is public or the only one left."""
    return old is not None and (new is None or not old.exists())
