"""The deliver step: the wheel goes to the wheelhouse and the cache, with the sources that it owes."""

from collections.abc import Sequence
from pathlib import Path

from builder.containers.images.rpm_files import fetch_source_rpm
from builder.disk import sha256_of
from builder.pipeline.events import Log
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.record import BundledLibrary, CopyleftSource, FileHash, Record
from builder.release.wheelhouse import deliver
from builder.sources.copyleft import collect_copyleft_sources
from builder.store.entries import WheelEntry
from builder.wheel.licenses.vendored import pack_vendored


def gather_copyleft_sources(
    run: Run, build: PreparedBuild, bundled: Sequence[BundledLibrary], out: Path, log: Log
) -> tuple[CopyleftSource, ...]:
    def fetch(library: BundledLibrary, target: Path) -> None:
        if library.is_vendored:
            assert build.tree.root
            pack_vendored(library, build.tree.root, target)
        else:
            fetch_source_rpm(run.engine.open(), build.test_spec.image, log.write, library, target)

    found = collect_copyleft_sources(bundled, run.workspace.cache, out / "sources", fetch)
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
