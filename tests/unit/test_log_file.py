import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.pipeline import log_file
from builder.pipeline.log_file import LogFile

KEPT = 20_000


@given(st.lists(st.tuples(st.binary(min_size=1, max_size=30), st.integers(1, 4000)), max_size=12))
def test_a_log_is_the_start_and_the_end_of_the_output_and_counts_the_rest(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("log") / "job.log"
    chunks = [piece * times for piece, times in pieces]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_file, "KEPT_BYTES", KEPT)
        with LogFile(path) as file:
            for chunk in chunks:
                file.write(chunk)
    whole, kept = b"".join(chunks), path.read_bytes()
    assert len(kept) <= 3 * KEPT + 100
    cut = re.search(rb"rvwheels: ([\d,]+) bytes of output are left out here\n", kept)
    if cut is None:
        assert kept == whole
        return
    end = kept[cut.end() :]
    start = whole[: len(whole) - len(end) - int(cut[1].replace(b",", b""))]
    assert kept[: cut.start()] in (start, start + b"\n")
    assert whole.endswith(end) and len(end) >= KEPT


def test_a_flood_costs_the_next_step_none_of_its_output(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "KEPT_BYTES", KEPT)
    with LogFile(tmp_path / "job.log") as file:
        for step in (b"build", b"test"):
            file.begin_step()
            file.write(step + b" begins\n")
            file.write(b"flood\n" * KEPT)
            file.write(step + b" ends\n")
    told = re.findall(r"\w+ (?:begins|ends)", (tmp_path / "job.log").read_text())
    assert told == ["build begins", "build ends", "test begins", "test ends"]
