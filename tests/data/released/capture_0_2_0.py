"""Writes `0.2.0/`. See README.md."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from builder.cache import folder_once
from builder.containers.engine.client import connect
from builder.containers.engine.service import private_podman
from builder.containers.images.saved import SavedImage, write_saved
from builder.recipe.loading import find_recipe
from builder.release.failures import note_outcome, records_in
from builder.release.pending import PendingLedger
from builder.workspace import open_workspace
from tests.integration.test_image_files import BASE, LAYER, fill_twin
from tests.integration.test_image_prune import make
from tests.support.hosted_repository import HostedRepository
from tests.support.projects import Yard, warm_cache
from tests.support.upstream import write_files

TARGET, ROOT = Path(__file__).with_name("0.2.0"), Path("/tmp/workspace")
PATCH = "--- a/LICENSE\n+++ b/LICENSE\n@@ -1 +1 @@\n-Do as you like.\n+Do as you please.\n"


def capture_farm(scratch, patch):
    """One version that is published on the pending branch, and one that has failed."""
    links = Path("/tmp/workspace-links")
    subprocess.run([sys.executable, "-m", "pip", "download", "-qd", links, "setuptools"], check=True)
    patch.setenv("RVWHEELS_CACHE", str(warm_cache(scratch / "cache")))
    with HostedRepository(scratch) as hosted:
        desk = Yard(hosted.desk)
        desk.add(test={"run": "python -c 'import tiny'"})
        desk.add(name="broken", build={"before-each": "false"})
        hosted.push({".gitignore": ".rvwheels/\nwheelhouse/\n", "patches/tiny/1.0/0001-licence.patch": PATCH})
        yard = Yard(hosted.clone(ROOT))
        yard.build("--all", env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": links}, expect=1)
        for name, value in hosted.env.items():
            patch.setenv(name, value)
        workspace = open_workspace(ROOT)
        with PendingLedger(workspace, print).proposing():
            yard.run("publish", "--to=dir:/tmp/workspace-public", "--base-url=https://example.org/wheels")
            broken = find_recipe(workspace.recipes, "broken").at("1.0")
            note_outcome(workspace, broken, records_in(workspace.runs), None)
        exported = subprocess.run(["git", "-C", hosted.bare, "fast-export", "--all"], capture_output=True)
    write_files(TARGET, {"farm.fast-export": exported.stdout})
    shutil.copytree(ROOT / "wheelhouse", TARGET / "delivered")


def capture_image(scratch, patch):
    settings = f'[storage]\ndriver = "vfs"\ngraphroot = "{scratch}/graph"\nrunroot = "{scratch}/run"\n'
    patch.setenv("CONTAINERS_STORAGE_CONF", str(write_files(scratch, {"storage": settings}) / "storage"))
    folder_once(scratch / "twins/toolchain-1", fill_twin)
    with private_podman() as host:
        patch.setenv("DOCKER_HOST", host)
        with connect(scratch, "capture", print) as engine:
            images = {BASE: make(engine.api, BASE), LAYER: make(engine.api, LAYER, on=BASE)}
            fields = {"machine": platform.machine(), "name": "debian", "reference": BASE}
            write_saved(
                engine, SavedImage(**fields, images=images, twins=("toolchain-1",)), TARGET / "tiny.image"
            )


if __name__ == "__main__":
    for capture in (capture_farm, capture_image):
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
            capture(Path(folder), patch)
