"""The deliver step: the wheel goes to the wheelhouse and the cache, with the sources that it owes."""

from collections.abc import Sequence
from pathlib import Path

from builder.containers.facts import Image
from builder.containers.images.rpm_files import fetch_source_rpm
from builder.disk import sha256_of
from builder.pipeline.events import Log
from builder.pipeline.results import store_result
from builder.pipeline.run import Run
from builder.record import BundledLibrary, CopyleftSource, FileHash, Record
from builder.release.wheelhouse import deliver
from builder.sources.copyleft import collect_copyleft_sources


def gather_copyleft_sources(
    run: Run, image: Image, bundled: Sequence[BundledLibrary], out: Path, log: Log
) -> tuple[CopyleftSource, ...]:
    def fetch_rpm(library: BundledLibrary, target: Path) -> None:
        fetch_source_rpm(run.engine.open(), image, log.write, library, target)

    found = collect_copyleft_sources(bundled, run.workspace.cache, out / "sources", fetch_rpm)
    for source in found:
        if source.problem:
            log.tell(
                f"warning: no source for {source.package}, which `publish` will ask for: {source.problem}"
            )
    return found


def output_of(wheel: Path) -> FileHash:
    return FileHash(filename=wheel.name, sha256=sha256_of(wheel), size=wheel.stat().st_size)


def deliver_result(run: Run, wheel: Path, record: Record) -> Path:
    if not run.options.pins:  # `verify` must not replace the result that it checks
        store_result(run.workspace.cache, wheel, record)
    return deliver(wheel, record, run.folder_for(record))
