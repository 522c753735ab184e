"""What an image's dnf repositories have for a bundled library: its source package, and its licence."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from builder.cache import folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Sink
from builder.containers.facts import Image
from builder.containers.images.managers import Dnf
from builder.containers.job_folder import JOB, JobFolder
from builder.errors import NotReadyError
from builder.pythons import oldest_first
from builder.record import BundledLibrary


@contextmanager
def _after(engine: Engine, image: Image, command: Sequence[str], sink: Sink) -> Iterator[JobFolder]:
    with engine.folder() as root:
        folder = JobFolder.create(root)
        with engine.container(image.id, folder.mounts, network=True) as container:
            if code := container.run(command, sink, cwd=JOB):
                raise NotReadyError(f"dnf exited with code {code}")
        yield folder


def fetch_source_rpm(engine: Engine, image: Image, sink: Sink, library: BundledLibrary, target: Path) -> None:
    command = Dnf(image).command("download", "--source", f"{library.package}-{library.version}")
    with _after(engine, image, command, sink) as folder:
        for name in folder.names(".", ".src.rpm"):
            folder.copy_out(name, target / name)


def rpm_licenses(engine: Engine, image: Image, package: str, version: str, sink: Sink) -> Path | None:
    """A folder with the texts, if there are any to be had."""
    python = image.facts.pythons[oldest_first(image.facts.pythons)[-1]].executable
    command = [
        python,
        "-I",
        f"{GUEST.target}/repair/rpm_licenses.py",
        package,
        version,
        *Dnf(image).command(),
    ]

    def fill(target: Path) -> None:
        with _after(engine, image, command, sink) as folder:
            if not (names := folder.names("texts")):
                raise NotReadyError(f"{package} has no licence")  # which is not kept: it may be the network
            for name in names:
                folder.copy_out(f"texts/{name}", target / name)

    with suppress(NotReadyError):
        key = key_of(image.digest, package, version)
        return folder_once(engine.cache / "copyleft" / f"licenses-{key[:16]}", fill)
    return None
