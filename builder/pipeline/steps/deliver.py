"""The deliver step: the wheel goes to the wheelhouse and the cache, with the sources that it owes."""

from collections.abc import Sequence
from pathlib import Path

from builder.containers.facts import Image
from builder.containers.images.rpm_files import fetch_source_rpm
from builder.disk import sha256_of
from builder.pipeline.events import Log
from builder.pipeline.run import Run
from builder.record import BundledLibrary, CopyleftSource, FileHash, Record
from builder.release.wheelhouse import deliver
from builder.sources.copyleft import collect_copyleft_sources
from builder.store.entries import WheelEntry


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
    run.store.put_wheel(WheelEntry.PASSED, record.inputs.key, wheel, record)
    return deliver(wheel, record, run.folder_for(record))
