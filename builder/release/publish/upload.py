"""Publishing: ask every target about every file, then upload version by version, the ledger last.

The target, not the ledger, says what is still to be uploaded. So a run that was killed, or whose ledger was
never merged, is completed by the next one.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from builder.errors import InputError
from builder.release.ledger import Ledger, ReleasedFile, SourceFile, local_path, read_ledger, update_ledger
from builder.release.publish.plan import Publication
from builder.release.targets import Destination
from builder.release.targets.target import LocalFile, PublicFile, Target, VersionFiles, refuse_other_bytes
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


@dataclass(frozen=True)
class Upload:
    """One version's files for one target, and what is there already."""

    target: Target
    batch: VersionFiles
    present: Mapping[str, PublicFile]


def publish(
    workspace: Workspace,
    publications: Sequence[Publication],
    destination: Destination,
    report: Callable[[FileOutcome], None],
    *,
    dry_run: bool = False,
    relink: bool = False,
) -> None:
    """`relink` points the ledger at this destination, also for files first published elsewhere."""
    routes = [(publication, _uploads(workspace, publication, destination)) for publication in publications]
    if not dry_run:
        for upload in (upload for _publication, uploads in routes for upload in uploads):
            if len(upload.present) < len(upload.batch.items):
                upload.target.check_credentials()
    for publication, uploads in routes:
        stored: dict[str, PublicFile] = {}
        for upload in uploads:
            stored |= upload.present if dry_run else upload.target.put(upload.batch)
        if not dry_run:
            change = functools.partial(_recorded, publication, stored, relink)
            update_ledger(workspace, publication.name, change)
        for upload in uploads:
            for item in upload.batch.items:
                report(_outcome(upload, item, stored.get(item.filename)))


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


def _outcome(upload: Upload, item: LocalFile, stored: PublicFile | None) -> FileOutcome:
    return FileOutcome(
        upload.batch.name,
        upload.batch.version,
        item.filename,
        "source" if item.metadata is None else "wheel",
        "unchanged" if item.filename in upload.present else "uploaded" if stored else "planned",
        stored.url if stored else None,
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
    wheels = [_wheel_entry(item, stored[item.filename]) for item in publication.wheels]
    sources = [
        SourceFile(filename=item.filename, url=found.url, sha256=item.sha256, size=item.size)
        for item in publication.sources
        if (found := stored.get(item.filename))
    ]
    changes = {
        "license": facts.license or release.license,
        "comment": release.comment or facts.comment,
        "warning": release.warning or facts.warning,
        "patches": tuple(sorted({*release.patches, *facts.patches})),
        "files": _merged(release.files, wheels, relink),
        "sources": _merged(release.sources, sources, relink),
        "sources_withheld": facts.sources_withheld,
    }
    return ledger.with_release(publication.version, release.model_copy(update=changes))


def _wheel_entry(item: LocalFile, stored: PublicFile) -> ReleasedFile:
    return ReleasedFile(
        filename=item.filename,
        url=stored.url,
        sha256=item.sha256,
        size=item.size,
        requires_python=metadata_field(item.metadata, "Requires-Python"),
        upload_time=stored.time or datetime.now(UTC),
        metadata_sha256=item.metadata_sha256 if stored.metadata_sha256 == item.metadata_sha256 else None,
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
    return tuple(files.values())


def _is_better(new: Path | None, old: Path | None) -> bool:
    """The first address stays, unless it is a path and the new one is public or the only one left."""
    return old is not None and (new is None or not old.exists())
