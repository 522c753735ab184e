"""Real builds on a real scheduler, with two workers that share no folder and no results."""

import shutil
import signal

import pytest

from tests.support.engines import wait_until
from tests.support.fleet import dask_cluster, statuses
from tests.support.projects import (
    Yard,
    answering,
    by_hand,
    calling,
    extension_project,
    library_project,
    log_of,
    record_of,
    warm_cache,
    write_files,
)
from tests.support.release_files import add_wheel
from tests.support.upstream import FolderIndex

PATCH = "--- a/LICENSE\n+++ b/LICENSE\n@@ -1 +1 @@\n-Do as you like.\n+Do as you please.\n"


@pytest.fixture
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        for name in ("one", "two"):
            cluster.add_worker(name, warm_cache(cluster.folder / f"{name}-cache"))
        cluster.await_workers("one", "two")
        cluster.flags = ["--executor", "dask", "--scheduler", cluster.address]
        yield cluster


def worker_at(cluster, package, step):
    def has_reached(name):
        return any(f"==> {step}" in log.read_text() for log in cluster.logs_of(name, package))

    return wait_until(lambda: next(filter(has_reached, ("one", "two")), None))


def test_every_wheel_arrives_once_with_local_bytes_although_a_worker_is_killed(
    cluster, yard, tmp_path_factory
):
    yard.add(name="rvw_base")
    yard.add(extension_project("rvw_app", dependencies=["rvw-base"]), name="rvw_app")
    write_files(yard.root, {"patches/rvw-app/1.0/0001-licence.patch": PATCH})
    at_home = Yard(shutil.copytree(yard.root, tmp_path_factory.mktemp("local") / "workspace"))

    with yard.start("build", "--all", *cluster.flags) as coordinator:
        cluster.processes[worker_at(cluster, "rvw-base", "build")].kill()
    assert coordinator.returncode == 0

    records = sorted(path.name for path in yard.root.glob(".rvwheels/runs/*/*.record.json"))
    assert records == ["rvw-app-1.0-cp313.record.json", "rvw-base-1.0-cp313.record.json"]
    app, base = map(record_of, yard.wheels)
    assert (app["executor"], base["executor"]) == ("dask", "dask")
    assert base["outputs"][0]["sha256"] in [pin["sha256"] for pin in app["tested"][0]["requirements"]]
    assert "applied patches/rvw-app" in log_of(app)

    at_home.build("--all", env={"RVWHEELS_CACHE": warm_cache(tmp_path_factory.mktemp("cache"))})
    assert {w.name: w.read_bytes() for w in yard.wheels} == {w.name: w.read_bytes() for w in at_home.wheels}


def test_a_killed_coordinator_stops_its_builds_and_the_next_builds_only_what_is_missing(cluster, yard):
    yard.add(name="rvw_base")
    yard.add(name="rvw_app", test={"requires": ["rvw-base"]}, build={"before-all": "sleep 600"})
    with yard.start("build", "--all", *cluster.flags) as coordinator:
        busy = worker_at(cluster, "rvw-app", "before-all")
        coordinator.send_signal(signal.SIGKILL)
    wait_until(lambda: not cluster.logs_of(busy, "rvw-app"), seconds=60)

    for name in ("one", "two"):
        shutil.rmtree(cluster.folder / f"{name}-cache/results", ignore_errors=True)
    yard.add(name="rvw_app", test={"requires": ["rvw-base"]}, build={"before-all": "echo no luck; false"})
    yard.add(name="rvw_top", build={"requires": ["rvw-app"]})
    yard.add(name="rvw_board", limits={"native": True})
    outcome = yard.build("--all", *cluster.flags, expect=1)
    expected = {"rvw-base": "cached", "rvw-app": "failed", "rvw-top": "skipped", "rvw-board": "skipped"}
    assert statuses(outcome) == expected
    jobs = {job["name"]: job for job in outcome.json["jobs"]}
    assert "no luck" in log_of(jobs["rvw-app"])
    assert jobs["rvw-top"]["reason"] == "needs rvw-app 1.0, which failed"
    assert "riscv64 worker" in jobs["rvw-board"]["reason"]


def test_a_files_indexes_reach_the_workers(cluster, yard):
    private = FolderIndex(yard.root / "private")
    add_wheel(private, "rvwtool", "1.0")
    private.add_sdist("rvwcore", "1.0", extension_project("rvwcore", requires=["rvwtool"]))
    links = ["--find-links private/rvwtool", "private/rvwcore/rvwcore-1.0.tar.gz"]
    write_files(yard.root, {"r.txt": "\n".join(links)})
    yard.build("-r", "r.txt", "--image=debian", "--python=cp313", *cluster.flags)
    record = record_of(yard.wheels[0])
    assert record["executor"] == "dask"
    assert "rvwtool-1.0-py3-none-any.whl" in [pin["filename"] for pin in record["requirements"]]


def test_a_library_is_built_by_one_worker_and_sent_to_the_others(cluster, yard, private_cache):
    yard.add_library("shared", library_project("shared", "9"), build=by_hand("shared"))
    for name in ("rvw_one", "rvw_two"):
        yard.add(calling("shared", name), name=name, libraries=["shared"], test=answering(9, name))
    assert yard.build("--all", *cluster.flags).err.count("building the library shared 2.0") == 1
    assert [record_of(wheel)["libraries"][0]["status"] for wheel in yard.wheels] == ["cached", "cached"]
    assert len(list(private_cache.glob("libraries/shared-2.0-*"))) == 1
