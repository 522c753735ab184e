"""What a run shows while it goes on, and how text is fitted into a terminal."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.cli import progress as module
from builder.cli.activity import Activity
from builder.cli.columns import table_lines, wrapped
from builder.cli.markdown import summary_of
from builder.cli.progress import Progress
from builder.cli.results import job_rows
from builder.pipeline.events import BuildsQueued, EndedJobs, JobResult, LogOutput, StepEnded, StepStarted
from builder.workspace import open_workspace
from tests.support.history import record, save

JOB = "lz4 1.0 cp313"
SETUPTOOLS = b"""\
building 'lz4' extension
riscv64-linux-gnu-gcc -O2 -Iinclude.c/x -c src/one.c -o build/one.o
sh -c 'echo not.c'
/usr/bin/ccache g++-14 -O2 -c -o two.o ../src/two.cpp
gcc -shared build/one.o two.o -o lz4.so
"""
words = st.text("ab/-.`|", min_size=1, max_size=30)


@pytest.mark.parametrize(
    ("output", "seen"),
    [
        (SETUPTOOLS, (2, None, "two.cpp")),
        (b"[7/312] Compiling C++ object numpy/_core/lib.a.p/src_sort.cpp.o\n", (7, 312, "src_sort.cpp")),
        (b"\x1b[32m[2/9] Building CXX object src/CMakeFiles/x.dir/a.cc.o\x1b[0m\r", (2, 9, "a.cc")),
        (
            b"[ 45%] Building C object CMakeFiles/x.dir/a.c.o\n/usr/bin/cc -o a.c.o -c /src/a.c\n",
            (1, None, "a.c"),
        ),
        (b"   Compiling libc v0.2.1\n   Compiling pyo3 v0.27.0 (/job/pyo3)\n", (2, None, "pyo3 v0.27.0")),
        (b"[1/3] Cythonizing src/fast.pyx\n", (1, 3, "fast.pyx")),
        (b"Building wheel...\nCompiling with OpenMP\n[3/3] Linking target x.so\n", (0, None, "")),
    ],
)
def test_compiled_files_are_counted_however_the_output_is_cut(output, seen):
    for size in (1, 7, len(output)):
        activity = Activity("build")
        for start in range(0, len(output), size):
            activity.take(output[start : start + size])
        assert (activity.files, activity.total, activity.file) == seen


def test_output_without_line_ends_is_not_hoarded():
    activity = Activity("build")
    assert sum(len(activity.take(b"x" * 50_000)) for _ in range(30)) > 1_300_000


@given(st.lists(words, min_size=1, max_size=12), st.sampled_from(["", "  ", "    | "]), st.integers(12, 40))
def test_wrapping_keeps_every_word_whole_and_only_a_lone_word_overflows(parts, margin, width):
    lines = wrapped(margin + " ".join(["start", *parts]), width).split("\n")
    unbarred = [word for word in ["start", *parts] if word != "|"]
    assert [word for word in " ".join(lines).split() if word != "|"] == unbarred
    assert all(len(line) <= width or line == line.split()[0] for line in lines)


def test_a_command_in_backticks_stays_on_one_line():
    assert wrapped("hint: now run `rvwheels doctor --yes`", 30) == "hint: now run\n  `rvwheels doctor --yes`"


@given(st.lists(st.tuples(words, words, words), min_size=2, max_size=5), st.integers(20, 100))
def test_a_table_fits_and_loses_no_cell(cells, width):
    lines = list(table_lines(cells, width))
    assert all(len(line) <= width or len(line.split()) == 1 for line in lines)
    assert set(itertools.chain(*cells[1:])) <= set(" ".join(lines).split())
    assert [line.split() for line in table_lines(cells, None)] == [list(row) for row in cells]


def test_a_job_is_introduced_once_with_its_log_and_its_usual_time(tmp_path, capsys):
    save(tmp_path, *(record(seconds=seconds) for seconds in (100, 200, 900)), record("cached", seconds=1))
    save(tmp_path, *(record(seconds=2, compiled_in="earlier") for _ in range(3)))
    progress, job = Progress(workspace=open_workspace(tmp_path)), record("running", log="/logs/lz4.log")
    progress(StepStarted("lz4 1.0", "fetch", (job,)))
    assert not capsys.readouterr().err
    progress(StepStarted("lz4 1.0", "image", (job,)))
    progress(StepStarted(JOB, "build", (job,)))
    assert capsys.readouterr().err == f"{JOB}: log: /logs/lz4.log\n{JOB}: expected to take about 3m20s\n"


def test_what_is_under_way_tells_slow_from_silent(tmp_path, monkeypatch):
    save(tmp_path, record(seconds=600))
    progress = Progress(workspace=open_workspace(tmp_path))
    progress(BuildsQueued(7, ("cffi 2.0",)))
    progress(StepStarted(JOB, "build", (record("running"),)))
    progress(LogOutput(JOB, b"[7/312] Compiling C object x.p/sort.c.o\n"))
    running, queued = progress.under_way()
    assert ", file 7 of 312: sort.c, about " in running
    assert queued == "queued: cffi 2.0 and 6 more"
    later = module.time.monotonic() + 700
    monkeypatch.setattr(module.time, "monotonic", lambda: later)
    assert ": sort.c, no output for 11m4" in progress.under_way()[0]
    assert progress.under_way()[0].endswith("over the usual")


def test_verbose_shows_whole_lines_with_their_job_and_no_control_character(capsys):
    progress = Progress(verbose=True)
    progress(StepStarted(JOB, "build"))
    for chunk in (b"\x1b[31mha", b"lf\n\xff\x07 unended"):
        progress(LogOutput(JOB, chunk))
    progress(StepEnded(JOB, "build", 1, ok=True))
    assert capsys.readouterr().err == f"{JOB} | half\n{JOB} | \ufffd\ufffd unended\n{JOB}: build 1.0s\n"


def test_an_interrupted_job_is_cancelled_in_the_progress_the_table_and_the_summary(capsys):
    progress = Progress()
    progress(StepStarted(JOB, "build"))
    progress(StepEnded(JOB, "build", 1, ok=False))
    ended = EndedJobs(progress)
    ended.add(JobResult(record("cancelled", reason="interrupted"), ("cp313",), exit_code=130))
    rows = job_rows(ended.results)
    assert capsys.readouterr().err == f"{JOB}: cancelled: interrupted\n"
    assert rows[0]["status"] == "cancelled"
    assert summary_of(rows).startswith("### Builds: 1 cancelled\n")
