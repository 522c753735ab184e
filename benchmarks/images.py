"""Time preparing, extending and loading the built-in image, in an empty Podman: `nox -s bench -- images`."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import timed

from builder.containers.engine.lifecycle import open_engine
from builder.containers.images.layers import with_packages
from builder.containers.images.names import reference_of
from builder.containers.images.prepare import prepare_image
from builder.recipe.model import SystemPackages
from builder.workspace import Settings, cache_folder
from tests.support.engines import podman_storage

IMAGE = (sys.executable, "-m", "builder", "image")
LAYERS = (("libyaml-dev",), ("libpq-dev", "libssl-dev"))


@contextmanager
def fresh_machine(root: Path) -> Iterator[None]:
    with podman_storage(root) as storage:
        os.environ |= storage | {"RVWHEELS_CACHE": str(root / "cache")}
        yield


def main(folder: Path) -> None:
    with fresh_machine(folder / "first"):
        prepared = timed([*IMAGE, "prepare", "debian"], folder)
        print(f"prepare: {prepared:.0f} s", flush=True)
        timed([*IMAGE, "save", "debian", "saved"], folder)
        with open_engine(cache_folder(), lambda _: None, lambda _: False, debian_image=True) as engine:
            image = prepare_image(engine, "debian", reference_of("debian", Settings()))
            for names in LAYERS:
                start = time.perf_counter()
                with_packages(engine, image, SystemPackages(apt=names), lambda _: None)
                print(f"a layer with {', '.join(names)}: {time.perf_counter() - start:.1f} s", flush=True)
    with fresh_machine(folder / "second"):
        loaded = timed([*IMAGE, "load", "saved"], folder)
        print(f"load: {loaded:.1f} s, {loaded / prepared:.2f} of preparing")


if __name__ == "__main__":
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(Path(scratch))
