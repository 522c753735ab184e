"""How what the steps return becomes a job's log and record."""

from pathlib import Path
from typing import get_args

import pytest

from builder import record as facts
from builder.containers.engine.container import CommandError, TimeLimitError
from builder.containers.engine.container import TestScriptError as ScriptError
from builder.dispatch.dispatcher import open_dispatch
from builder.pipeline.events import BuildRequirements
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.recorder import Recordable, Recorder, shared_step
from builder.recipe.model import PinnedRecipe
from builder.workspace import open_workspace

PIN = facts.Requirement(name="a", version="1", filename="a.whl", sha256="0")
SINGLE = {
    "emulated": facts.EmulatedTime(seconds=2, programs={"perl": 2}),
    "comparison": facts.Comparison(wheel="theirs.whl"),
    "inputs": facts.Inputs(key="key"),
    "image": facts.ImageUsed(name="debian"),
    "acceleration": facts.Acceleration(used="exact"),
    "rust": facts.RustUsed(toolchain="system", release="1.85.0"),
}
LISTED = {
    "libraries": facts.LibraryUsed(name="liba", version="1", status="built"),
    "steps": facts.StepTime(name="build", seconds=1),
    "bundled": facts.BundledLibrary(filename="liba.so"),
    "findings": facts.Finding(rule="record", severity="warning", wheel="a.whl", file=None, message="odd"),
    "differences": facts.WheelDifference(kind="module", message="lacks one"),
    "tested": facts.Tested(python="cp313", cpu=None),
    "copyleft_sources": facts.CopyleftSource(package="liba"),
    "outputs": facts.FileHash(filename="a.whl", sha256="0"),
}


@pytest.fixture
def recorders(tmp_path):
    build = PlannedBuild(PinnedRecipe(name="a", version="1"), "debian", "", ("cp313", "cp314"))
    with open_dispatch(open_workspace(tmp_path), Options(), lambda _: None) as run:
        opened = [Recorder(run, build, job) for job in build.jobs]
        yield opened
    for recorder in opened:
        if recorder.is_open:
            recorder.cancel()


def saved(result):
    return facts.read_record(Path(result.record.log).with_suffix(".record.json"))


def test_every_kind_of_fact_reaches_its_field_of_the_saved_record(recorders):
    given = [*SINGLE.values(), *LISTED.values(), BuildRequirements((PIN,)), facts.CacheUse(compiler_hits=2)]
    assert set(map(type, given)) == set(get_args(Recordable))
    recorders[0].add(*given, *given)
    record = saved(recorders[0].skip("no need"))
    assert {name: getattr(record, name) for name in SINGLE} == SINGLE
    assert {name: getattr(record, name) for name in LISTED} == {name: (f, f) for name, f in LISTED.items()}
    assert (record.requirements, record.cache.compiler_hits) == ((PIN,), 4)


def test_what_is_no_part_of_a_record_is_refused(recorders):
    with pytest.raises(AssertionError):
        recorders[0].add({"requirments": ()})


def test_a_shared_step_is_in_the_log_and_the_record_of_each_job(recorders):
    with pytest.raises(CommandError) as raised, shared_step(recorders, "a 1", "before-all") as log:
        log.write(b"half a line")
        raise CommandError("before-all exited with code 2", 2)
    for recorder in recorders:
        record = saved(recorder.fail(raised.value))
        assert (record.failure.step, [step.ok for step in record.steps]) == ("before-all", [False])
        assert Path(record.log).read_text().startswith("==> before-all\nhalf a line\nrvwheels: error: ")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ScriptError("any words", 125), (125, False)),
        (TimeLimitError("any words"), (None, True)),
        (CommandError("test exited with code 1", 1), (None, False)),
    ],
)
def test_a_failure_says_how_it_ended_apart_from_its_wording(recorders, error, expected):
    failure = saved(recorders[0].fail(error)).failure
    assert (failure.test_exit_code, failure.timed_out) == expected
