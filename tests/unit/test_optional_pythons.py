"""Which failures of a default Python are forgiven."""

import pytest

from builder.dispatch.dispatcher import open_dispatch
from builder.errors import FailedError, NotReadyError
from builder.pipeline.optional_pythons import with_optional_pythons
from builder.pipeline.plan import Options, plan_build
from builder.pipeline.recorder import Recorder
from builder.workspace import open_workspace
from tests.support.release_files import X86, add_wheel
from tests.support.upstream import FolderIndex, pinned

BROKEN, OFFLINE = FailedError("it does not compile"), NotReadyError("no network")


@pytest.mark.parametrize(
    ("upstreams", "named", "errors", "expected"),
    [
        ([X86], (), [None, BROKEN, BROKEN], "built skipped skipped"),
        ([X86], (), [BROKEN, None, BROKEN], "failed built skipped"),
        ([X86], (), [None, None, OFFLINE], "built built failed"),
        ([X86], ("cp313", "cp315"), [None, BROKEN], "built failed"),
        (["cp39-abi3-macosx_11_0_arm64"], (), [None, None, BROKEN], "built built failed"),
        ([X86, "py3-none-any"], (), [None, None, BROKEN], "built built skipped"),
        ([], (), [None, BROKEN, BROKEN], "built skipped skipped"),
        ([], (), [BROKEN, BROKEN, BROKEN], "failed failed failed"),
    ],
)
def test_only_an_unnamed_python_that_upstream_lacks_is_skipped(
    tmp_path, monkeypatch, upstreams, named, errors, expected
):
    index = FolderIndex(tmp_path / "index")
    monkeypatch.setenv("RVWHEELS_INDEX_URL", index.url)
    for tag in upstreams:
        add_wheel(index, "demo", "1.0", tag=tag)
    workspace, options = open_workspace(tmp_path), Options(named, "debian")
    build = plan_build(workspace, pinned(), options)

    def work(run):
        results = []
        for job, error in zip(build.jobs, errors, strict=True):
            recorder = Recorder(run, build, job)
            ended = recorder.fail(error) if error else recorder.close(recorder.ended("built"), [tmp_path])
            results.append(ended)
        return results

    with open_dispatch(workspace, options, lambda _: None, lambda _: False) as run:
        results = with_optional_pythons(run, build, work)
    assert [result.record.status for result in results] == expected.split()
    assert [bool(result.exit_code) for result in results] == [word == "failed" for word in expected.split()]
    assert sorted(run.ended.results, key=lambda result: result.pythons) == results
