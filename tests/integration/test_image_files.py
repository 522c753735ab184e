"""`image load` on tiny images, in a Podman storage of its own. tests/slow has the real image."""

import io
import os
import platform
import tarfile
import zipfile

import pytest

from builder.cache import folder_once
from builder.containers import REPOSITORY
from builder.containers.engine.client import connect
from builder.containers.facts import Image, ImageFacts
from builder.containers.images import prepare
from builder.containers.images.inventory import layers_on
from builder.containers.images.saved import SavedImage, load_image, read_saved, save_image, write_saved
from builder.errors import InputError
from builder.record import LibraryInputs, Origin
from builder.store.libraries import MANIFEST, LibraryManifest
from builder.workspace import cache_folder
from tests.integration.test_image_prune import api, make  # noqa: F401
from tests.support.cli import rvwheels
from tests.support.upstream import write_files

BASE, LAYER = f"{REPOSITORY}/debian:old", f"{REPOSITORY}/layer:on-it"


def fill_twin(folder):
    (folder / "bin").mkdir()
    (folder / "bin/cc1").write_bytes(b"a compiler" * 100)
    (folder / "bin/cc1").chmod(0o755)
    os.utime(folder / "bin/cc1", (1000, 1000))
    (folder / "bin/same").hardlink_to(folder / "bin/cc1")
    (folder / "plugin").symlink_to("/opt/rvwheels/plugin.so")


def test_an_image_returns_whole_from_its_file_and_a_damaged_file_leaves_no_twin(api, tmp_path):  # noqa: F811
    file, twin = tmp_path / "an image", cache_folder() / "twins/toolchain-1"
    images = {BASE: make(api, BASE), LAYER: make(api, LAYER, on=BASE)}
    make(api, f"{REPOSITORY}/layer:on-another")
    folder_once(tmp_path / "first/twins/toolchain-1", fill_twin)
    with connect(tmp_path / "first", "test", print) as engine:
        assert layers_on(engine, images[BASE]) == {LAYER: images[LAYER]}
        fields = {"machine": platform.machine(), "name": "debian", "reference": BASE}
        write_saved(engine, SavedImage(**fields, images=images, twins=(twin.name,)), file)
    api.remove_image(LAYER)
    api.remove_image(BASE)

    outcome = rvwheels("image", "load", file, "--json")
    assert outcome.json["layers"] == [LAYER]
    assert f"builds will not use {BASE}" in outcome.err
    assert {name: api.inspect_image(name)["Id"] for name in images} == images
    folder_once(twin, lambda _: pytest.fail("the twin would be made again"))
    status = (twin / "bin/same").stat()
    assert (status.st_mode & 0o777, status.st_mtime, status.st_size) == (0o755, 1000, 1000)
    assert str((twin / "plugin").readlink()) == "/opt/rvwheels/plugin.so"

    whole, escaping = file.read_bytes(), io.BytesIO()
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(escaping, "w") as new:
        new.writestr("rvwheels-image.json", old.read("rvwheels-image.json"))
        with new.open("twins/toolchain-1.tar", "w") as member, tarfile.open(fileobj=member, mode="w|") as tar:
            tar.addfile(tarfile.TarInfo("../outside"))
    damaged = {
        "Bad CRC-32": whole.replace(b"a compiler", b"a compilEr", 1),
        "not a zip file": whole[:-1000],
        "lies outside": escaping.getvalue(),
    }
    for cause, content in damaged.items():
        file.write_bytes(content)
        with (
            connect(tmp_path / "second", "test", print) as engine,
            pytest.raises(InputError, match=f"an image is not a whole file.*{cause}"),
        ):
            load_image(engine, read_saved(file), file)
        assert not list((tmp_path / "second/twins").glob("[!.]*"))


def test_a_pulled_image_keeps_its_digest_and_is_not_pulled_again(api, tmp_path, monkeypatch):  # noqa: F811
    digest, facts = f"sha256:{'a' * 64}", ImageFacts.model_construct(pythons={})
    image = Image("manylinux", f"127.0.0.1:9/manylinux@{digest}", make(api, "localhost/a:1"), digest, facts)
    monkeypatch.setattr(prepare, "probe", lambda *_: facts)  # it holds no Python to ask
    with connect(tmp_path, "test", print) as engine:
        saved = save_image(engine, image, "off", tmp_path / "file", with_vm=False)
        assert [each["RepoTags"] for each in api.images()] == [["localhost/a:1"]]
        api.remove_image("localhost/a:1")
        load_image(engine, saved, tmp_path / "file")
        assert prepare.prepare_image(engine, image.name, image.reference) == image


def test_a_saved_image_brings_its_own_libraries_and_no_others(api, tmp_path):  # noqa: F811
    image = Image("debian", BASE, make(api, BASE), "ours", ImageFacts.model_construct(pythons={}))
    inputs = LibraryInputs(
        name="a", version="1", key="", recipe={}, recipe_origin="port", source=Origin(kind="url")
    )
    for digest in ("ours", "another"):
        manifest = LibraryManifest(inputs=inputs, image=digest, license=None, copyleft=False, files=())
        write_files(tmp_path / "first/libraries" / f"a-1-{digest}", {MANIFEST: manifest.model_dump_json()})
    with connect(tmp_path / "first", "test", print) as engine:
        save_image(engine, image, "off", tmp_path / "file", with_vm=False)
    rvwheels("image", "load", tmp_path / "file")
    assert rvwheels("image", "list", "--json").json["libraries"] == ["a-1-ours"]
    folder_once(cache_folder() / "libraries/a-1-ours", lambda _: pytest.fail("it would be built again"))
