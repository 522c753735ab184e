"""Putting the sources of bundled GPL and LGPL libraries beside the wheel."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from builder.containers.job_folder import JobFolder
from builder.errors import NotReadyError
from builder.pipeline.journal import Journal
from builder.pipeline.run import Run
from builder.record import BundledLibrary, Record
from builder.sources.copyleft import collect_copyleft_sources, srpm_command

if TYPE_CHECKING:
    from builder.containers.facts import Image


def collect_sources(journal: Journal, image: "Image") -> None:
    run = journal.run
    fetch_rpm = partial(_fetch_rpm, journal, image)
    found = collect_copyleft_sources(
        journal.record.bundled, run.workspace.cache, run.out / "sources", fetch_rpm
    )
    for source in found:
        if source.problem:
            journal.tell(
                f"warning: no source for {source.package}, which `publish` will ask for: {source.problem}"
            )
    journal.note(copyleft_sources=found)


def restore_sources(run: Run, record: Record) -> Record:
    """For a finished result that is delivered to a wheelhouse which lacks them."""
    folder = run.out / "sources"
    owed = record.copyleft_sources
    if all((folder / source.package / file.filename).is_file() for source in owed for file in source.files):
        return record
    found = collect_copyleft_sources(record.bundled, run.workspace.cache, folder)
    return record.model_copy(update={"copyleft_sources": found})


def _fetch_rpm(journal: Journal, image: "Image", library: BundledLibrary, target: Path) -> None:
    session = journal.run.machine.session()
    with session.folder() as root:
        folder = JobFolder.create(root)
        with session.engine.container(image.id, folder.mounts, network=True) as container:
            if code := container.run(srpm_command(library), journal.write, cwd="/job"):
                raise NotReadyError(f"dnf exited with code {code}")
        target.mkdir(parents=True, exist_ok=True)
        for name in folder.names(".", ".src.rpm"):
            folder.copy_out(name, target / name)
