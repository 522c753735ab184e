"""Listing and pruning tiny images, in a Podman storage of their own."""

import fcntl
import io
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from builder.containers import REPOSITORY
from builder.containers.engine.client import OWNER_LABEL, RUN_LABEL, connect
from builder.containers.engine.service import private_podman
from builder.containers.images.bound import bound_layers
from builder.containers.images.holds import held_id
from builder.containers.images.inventory import layers_on, list_images
from builder.containers.images.names import reference_of
from builder.containers.images.store import preparing
from builder.workspace import Settings, cache_folder
from tests.support.cli import rvwheels
from tests.support.engines import storage_in


@pytest.fixture
def api(tmp_path, monkeypatch):
    for name, value in storage_in(tmp_path, "vfs").items():
        monkeypatch.setenv(name, value)
    with private_podman() as host:
        monkeypatch.setenv("DOCKER_HOST", host)
        with connect(tmp_path, "test", print) as engine:
            assert engine.api.images() == [], "this is not a private storage"
            yield engine.api


def one_file(name):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name.replace("/", "-")))
    # Without the padding: Podman stops reading at the end marker, and may then fail on a broken pipe.
    return buffer.getvalue()[: 3 * tarfile.BLOCKSIZE]


def make(api, reference, on=None, run=None):
    """`run` labels it as a commit of ours does."""
    repository, _, tag = reference.rpartition(":")
    labels = {OWNER_LABEL: "test", RUN_LABEL: run} if run else {}
    if on is None:
        changes = [f"LABEL {key}={value}" for key, value in labels.items()]
        api.import_image_from_data(one_file(f"{reference}{run}"), reference, changes=changes)
    else:
        container = api.create_container(on, command=["none"], labels=labels)
        api.put_archive(container, "/", one_file(reference))
        api.commit(container, repository=repository, tag=tag)
        api.remove_container(container)
    return api.inspect_image(reference)["Id"]


def prune(keep, **options):
    return rvwheels("image", "prune", "--keep", keep, "--json", **options).json.get("removed")


def test_only_our_older_images_go_and_none_that_is_in_use(api):
    current, debian, layer = reference_of("debian", Settings()), f"{REPOSITORY}/debian", f"{REPOSITORY}/layer"
    replaced = make(api, current, run="first")
    for run, reference in enumerate([current, *(f"{debian}:{tag}" for tag in ("old", "busy", "base"))]):
        make(api, reference, run=str(run))
    make(api, f"{layer}:old", on=f"{debian}:old", run="later")
    make(api, "localhost/theirs:1")
    make(api, f"{debian}-theirs:1")
    make(api, "localhost/on-ours:1", on=f"{debian}:base")
    nameless = make(api, "localhost/on-ours:2", on=f"{debian}:base")
    make(api, "localhost/on-ours:2")
    api.create_container(f"{debian}:busy", command=["none"])
    time.sleep(1.1)  # the engine tells ages in whole seconds
    make(api, f"{debian}:new", run="new")
    make(api, f"{layer}:new", on=f"{debian}:new", run="newest")

    assert set(prune(1)) == {replaced, f"{debian}:old", f"{layer}:old"}
    assert set(prune(0)) == {current, f"{debian}:new", f"{layer}:new"}
    left = {name for image in api.images() for name in image["RepoTags"] or ()} - {"<none>:<none>"}
    theirs = {"localhost/theirs:1", f"{debian}-theirs:1", "localhost/on-ours:1", "localhost/on-ours:2"}
    assert left == theirs | {f"{debian}:busy", f"{debian}:base"}
    assert api.inspect_image(nameless)


def test_nothing_goes_while_another_run_is_alive(api):
    cache = cache_folder()
    make(api, f"{REPOSITORY}/debian:old", run="old")
    (cache / "runs/other").mkdir(parents=True)
    with (cache / "runs/other/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        prune(0, expect=3)
    assert len(api.images()) == 1


def test_images_are_listed_while_another_run_makes_and_removes_its_own(api, tmp_path):
    current, staying = reference_of("debian", Settings()), f"{REPOSITORY}/layer:staying"
    base = make(api, current, run="base")
    make(api, staying, on=current, run="earlier")

    def come_and_go():
        for number in range(25):
            make(api, f"{REPOSITORY}/layer:{number}", on=current, run="other")
            api.remove_image(f"{REPOSITORY}/layer:{number}")

    with connect(tmp_path, "listing", print) as engine, ThreadPoolExecutor() as pool:
        other_run = pool.submit(come_and_go)
        while not other_run.done():
            assert {current, staying} <= {image.reference for image in list_images(engine, manylinux=None)}
            assert staying in layers_on(engine, base)
        other_run.result()


def test_layers_are_cut_back_to_their_size_but_none_that_a_live_run_holds(api, tmp_path):
    current, layer = reference_of("debian", Settings()), f"{REPOSITORY}/layer"
    make(api, current, run="base")
    for name in ("unused", "held", "underlying"):
        make(api, f"{layer}:{name}", on=current, run=name)
    make(api, "localhost/theirs:1", on=f"{layer}:underlying")

    def left_within(size):
        with connect(tmp_path, "ending", print) as engine, preparing(engine, "new"):
            bound_layers(engine, size, current)
        return {name for image in api.images() for name in image["RepoTags"] or ()} - {"<none>:<none>"}

    staying = {current, f"{layer}:underlying", "localhost/theirs:1"}
    with connect(tmp_path, "live", print) as live:
        held_id(live, f"{layer}:held")
        assert left_within(1 << 30) == staying | {f"{layer}:unused", f"{layer}:held"}
        assert left_within(0) == staying | {f"{layer}:held"}
    assert left_within(0) == staying
