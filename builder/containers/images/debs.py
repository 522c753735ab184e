"""Installing Debian's packages in an image. The host chooses and downloads them, so it needs no network."""

from collections.abc import Sequence
from pathlib import Path

from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Mount, Sink
from builder.containers.facts import Image, ImageFacts
from builder.containers.twin.dpkg import host_dpkg
from builder.containers.twin.table import twin_table
from builder.errors import FailedError
from builder.sources.debian import current_mirrors, name_and_version, stage_debs
from builder.sources.debian_mirrors import SECURITY_SUITE
from builder.sources.http import redacted


def dpkg_status(engine: Engine, image_id: str) -> str:
    """dpkg's list of what the image has installed."""
    with engine.folder() as folder, engine.container(image_id) as container:
        container.copy_out("/var/lib/dpkg/status", folder / "status")
        return (folder / "status").read_text(errors="replace")


def security_source() -> str:
    """A line for the image's own apt, which could otherwise install no headers for an updated library."""
    address = current_mirrors().security
    return f"deb {redacted(address)} {SECURITY_SUITE} main\n" if address else ""


def install_debs(
    engine: Engine, image: Image, debs: Sequence[Path], reference: str, what: str, sink: Sink
) -> ImageFacts | None:
    """Commit `image` with these packages as `reference`. Returns its facts, unless they need a probe."""
    dpkg = host_dpkg(engine)
    with (
        engine.folder() as stage,
        engine.container(image.id, [Mount(stage, "/stage"), *(each.mount for each in dpkg)]) as container,
    ):
        stage_debs(debs, stage)
        (stage / "security.list").write_text(security_source())
        command = ["bash", f"{GUEST.target}/image/install-debs.sh", *(each.home for each in dpkg)]
        if debs and (code := container.run(command, sink)):
            raise FailedError(f"{what} exited with code {code}")
        container.commit(reference)
    added = dict(name_and_version(deb.name) for deb in debs)
    if any(map(twin_table().is_about, added)):
        return None
    return image.facts.model_copy(update={"packages": image.facts.packages | added})
