"""The order of builds, what travels with one, and what is accepted back."""

import io
import tarfile
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from builder.disk import sha256_of
from builder.dispatch.dispatcher import open_dispatch
from builder.dispatch.executor import LocalExecutor, ThisMachine
from builder.dispatch.names import select_builds
from builder.dispatch.order import QueuedBuild, order_builds
from builder.dispatch.queue import coordinate, queue_builds, run_builds
from builder.errors import FailedError, NotReadyError
from builder.fleet.options import ExecutorOptions
from builder.fleet.remote.reply import SentFile, collect, receive
from builder.fleet.remote.request import RequestPacker
from builder.fleet.remote.slurm import job_parameters
from builder.pipeline.build import fail_build, skip_jobs
from builder.pipeline.events import JobResult
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.recorder import Recorder
from builder.recipe.model import PinnedRecipe
from builder.record import FileHash
from builder.record import Requirement as Pin
from builder.record import Tested as Passed
from builder.release.ledger import Ledger, Release, ReleasedFile, update_ledger
from builder.release.wheelhouse import Wheelhouse, deliver
from builder.workspace import Settings, open_workspace
from tests.support.projects import Yard, write_files
from tests.support.upstream import Repository


def build_of(name, version="1.0", pythons=("cp313",), **fields):
    return PlannedBuild(PinnedRecipe(name=name, version=version, **fields), "debian", "image", pythons)


@pytest.fixture
def events():
    return []


@pytest.fixture
def run(tmp_path, events):
    with open_dispatch(open_workspace(tmp_path), Options(), events.append) as run:
        yield run


def delivered(run, name, requires="", **facts):
    wheel = run.workspace.root / f"{name}-1.0-cp313-cp313-manylinux_2_39_riscv64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{name}-1.0.dist-info/METADATA", f"Name: {name}\nRequires-Dist: {requires}\n")
    recorder = Recorder(run, build := build_of(name), build.jobs[0])
    recorder.add(Passed(python="cp313", cpu=None), FileHash(filename=wheel.name, sha256=sha256_of(wheel)))
    record = recorder.ended("built").model_copy(update=facts)
    return recorder.close(record, [deliver(wheel, record, run.out)])


class OneAtATime:
    """Fails the jobs that it is told to, and notes what it was given."""

    def __init__(self, run, failing=()):
        self.run, self.failing, self.started, self.build = run, failing, [], None

    def has_room(self, native):
        return self.build is None

    def start(self, step):
        self.build = step.build
        self.started.append((step.build.recipe.name, *step.build.pythons))

    def wait(self):
        build, self.build = self.build, None
        bad = tuple(python for python in build.pythons if (build.recipe.name, python) in self.failing)
        return [(build.label, fail_build(self.run, replace(build, pythons=bad), "build", FailedError("no")))]


@given(st.lists(st.sets(st.integers(0, 7)), min_size=8, max_size=8), st.booleans())
def test_any_requirements_give_an_order_and_only_a_cycle_loses_an_edge(needs, acyclic):
    needs = [{j for j in wanted if j > i or not acyclic} for i, wanted in enumerate(needs)]
    requirements = {f"p{i} 1.0": [Requirement(f"p{j}") for j in wanted] for i, wanted in enumerate(needs)}
    steps = order_builds([build_of(f"p{i}") for i in range(8)], requirements, {})
    labels = [step.build.label for step in steps]
    assert sorted(labels) == sorted(requirements)
    for place, step in enumerate(steps):
        assert set(step.after) <= set(labels[:place])
        assert not acyclic or len(step.after) == len(requirements[step.build.label])


def test_a_build_waits_for_the_newest_version_that_it_allows():
    builds = [build_of("app"), *(build_of("lib", version) for version in ("1.9", "1.10", "2.0"))]
    steps = order_builds(builds, {"app 1.0": [Requirement("Lib<2"), Requirement("lib")]}, {})
    assert [step.after for step in steps if step.after] == [("lib 1.10",)]


def test_the_longest_chain_starts_first(run):
    seconds = {"short 1.0": 5, "long 1.0": 50, "base 1.0": 1, "top 1.0": 60}
    builds = [build_of(label.split()[0]) for label in seconds]
    executor = OneAtATime(run)
    coordinate(run, order_builds(builds, {"top 1.0": [Requirement("base")]}, seconds), executor)
    assert [name for name, _ in executor.started] == ["base", "top", "long", "short"]


def test_a_cluster_takes_expected_times_from_the_history(run):
    delivered(run, "slow", started_at=datetime.now(UTC) - timedelta(hours=1))
    builds = [build_of(name, source={"path": "none"}) for name in ("new", "slow")]
    steps = queue_builds(replace(run, executor="dask"), builds)
    assert [round(step.urgency / 600) for step in steps] == [0, 6]


def test_a_slurm_job_asks_for_what_settings_and_limits_say():
    given = {"partition": "x86", "native-partition": "boards", "account": "us", "memory": "2G", "time": "2h"}
    settings = Settings.model_validate({f"slurm-{key}": value for key, value in given.items()})

    def asked(**limits):
        found = job_parameters(settings, Options(), build_of("lib", limits=limits))
        return [found[key] for key in ("partition", "account", "time", "mem", "cpus_per_task")]

    assert asked() == ["x86", "us", 120, "2048M", 2]
    assert asked(native=True, timeout="10m", memory="8G", jobs=1) == ["boards", "us", 40, "8192M", 1]


def test_a_failure_skips_only_the_same_python_of_all_that_need_it(run, events):
    builds = [build_of(name, pythons=("cp312", "cp313")) for name in ("top", "app", "base", "other")]
    requirements = {"top 1.0": [Requirement("app")], "app 1.0": [Requirement("base")]}
    executor = OneAtATime(run, failing=[("base", "cp313")])
    coordinate(run, order_builds(builds, requirements, {}), executor)
    assert executor.started[1:] == [("app", "cp312"), ("top", "cp312"), ("other", "cp312", "cp313")]
    reasons = [event.record.reason for event in events if isinstance(event, JobResult)][1:]
    assert reasons == ["needs base 1.0, which failed", "needs app 1.0, which was skipped"]


def test_requirements_come_from_the_recipe_the_sdist_and_earlier_records(run):
    root = run.workspace.root
    files = {
        "app/pyproject.toml": '[build-system]\nrequires = ["a", "w; sys_platform == \'win32\'", "n o"]\n',
        "app/PKG-INFO": "Name: app\nRequires-Dist: b\nRequires-Dist: x; extra == 'docs'\n",
    }
    with tarfile.open(root / "app.tar.gz", "w:gz") as tar:
        tar.add(write_files(root, files) / "app", "app")
    delivered(run, "app", requirements=(Pin(name="d", version="1", filename="d.whl", sha256="0"),))
    pin = {"source": {"url": "app.tar.gz"}, "sha256": sha256_of(root / "app.tar.gz")}
    others = [build_of(name, source={"path": "none"}) for name in "abcdwx"]
    steps = queue_builds(run, [build_of("app", test={"requires": ["c=={version}"]}, **pin), *others])
    assert [sorted(step.after) for step in steps if step.after] == [["a 1.0", "b 1.0", "c 1.0", "d 1.0"]]


def test_a_build_waits_for_the_version_that_its_override_names(run):
    write_files(run.workspace.root / "app", {"pyproject.toml": '[build-system]\nrequires = ["lib==1.0"]\n'})
    app = build_of("app", source={"path": "app"}, build={"overrides": ["Lib>=2"]})
    libs = [build_of("lib", version, source={"path": "none"}) for version in ("1.0", "2.0")]
    assert [step.after for step in queue_builds(run, [app, *libs]) if step.after] == [("lib 2.0",)]


def test_a_git_sources_requirements_are_read_at_its_commit(run):
    repository = Repository(run.workspace.root / "upstream")
    commit = repository.commit({"py/pyproject.toml": '[project]\ndependencies = ["lib"]\n'})
    app = build_of("app", source={"git": "upstream", "subdir": "py"}, commit=commit)
    assert queue_builds(run, [app, build_of("lib", source={"path": "none"})])[1].after == ("lib 1.0",)


def test_needed_wheels_and_local_sources_travel_and_no_others(run):
    for name, requires in (("lib", "core"), ("core", ""), ("unrelated", "")):
        delivered(run, name, requires)
    for name in ("app", "unbuilt", "lib"):
        Yard(run.workspace.root).add({"file": ""}, name=name)
    step = QueuedBuild(build_of("app", source={"path": "src/app"}), requires=("lib", "unbuilt"))
    with tarfile.open(
        fileobj=io.BytesIO(RequestPacker(run, ExecutorOptions(), Wheelhouse(run.out)).pack(step).archive)
    ) as tar:
        files = [Path(member.name) for member in tar if member.isfile()]
    assert {file.name.split("-")[0] for file in files if file.suffix == ".whl"} == {"lib", "core"}
    assert {file.parent.name for file in files if file.name == "file"} == {"app", "unbuilt"}


@pytest.mark.parametrize("fault", ["cut wheel", "other wheel", "cut log", "stray name"])
def test_a_damaged_reply_leaves_nothing(run, tmp_path, fault):
    reply = collect("ticket", [delivered(run, "lib")], run.out)
    [job] = reply.jobs
    [(wheel, record)] = job.wheels
    changes = {
        "cut wheel": {"wheels": ((replace(wheel, content=wheel.content[:-1]), record),)},
        "other wheel": {"wheels": ((SentFile.of(wheel.name, b"other"), record),)},
        "cut log": {"log": replace(job.log, content=b"")},
        "stray name": {"log": SentFile.of("../log", b"")},
    }
    home = replace(run, id="home", options=Options(out=tmp_path / "home"))
    with pytest.raises(NotReadyError):
        receive(home, replace(reply, jobs=(replace(job, **changes[fault]),)))
    assert not home.out.exists()
    assert receive(home, reply)[0].wheels[0].read_bytes() == wheel.content


def test_released_versions_are_built_only_when_asked_for(run):
    Yard(run.workspace.root).add()
    name = "tiny-1.0-cp313-cp313-manylinux_2_39_riscv64.whl"
    file = ReleasedFile(filename=name, url=f"https://example.org/{name}", sha256="a" * 64)
    ledger = Ledger(name="tiny", versions={"1.0": Release(license="MIT", files=[file])})
    update_ledger(run.workspace, "tiny", lambda _: ledger)

    def count(released):
        return len(select_builds(run.workspace, [], Options(), everything=True, released=released)[0])

    assert (count(False), count(True)) == (0, 1)


def test_a_machine_refreshes_an_image_once_for_a_run_however_many_workers_it_has(run, monkeypatch):
    refreshed = []
    monkeypatch.setattr(run.engine, "open", lambda _: None)
    monkeypatch.setattr(
        "builder.containers.images.prepare.prepare_image", lambda *_, refresh: refreshed.append(refresh)
    )
    monkeypatch.setattr(
        "builder.dispatch.executor.build_or_port", lambda run, build: skip_jobs(run, build, build.jobs, "", 0)
    )
    for each in (run, run, replace(run, id=f"{run.id}-next")):
        LocalExecutor(each, refresh_image=True).build(build_of("lib"))
    assert refreshed == [True, True]


def test_an_interrupt_lists_the_jobs_that_were_still_queued(run, events, monkeypatch):
    def interrupted(executor, build):
        Recorder(executor._run, build, build.jobs[0]).cancel()
        raise KeyboardInterrupt

    monkeypatch.setattr(LocalExecutor, "build", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_builds(run, [build_of("lz4"), build_of("lz4", "2.0", ("cp313", "cp314"))], ThisMachine())
    ended = [event.record for event in events if isinstance(event, JobResult)]
    assert [(job.version, job.python, job.status, job.reason) for job in ended] == [
        ("1.0", "cp313", "cancelled", "interrupted"),
        ("2.0", "cp313", "cancelled", "interrupted while queued"),
        ("2.0", "cp314", "cancelled", "interrupted while queued"),
    ]
