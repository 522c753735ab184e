"""What real builds show on a terminal and in a log."""

import re

from tests.support.machine import on_terminal, small_disk
from tests.support.projects import extension_project, warm_cache


def test_a_terminal_shows_the_file_the_log_and_the_usual_time_and_splits_no_word(yard):
    parts = {f"part{number}.c": f"int part{number};" for number in range(3)}
    yard.add(extension_project(more_sources=parts))
    code, lines, footers = on_terminal("build", "tiny", cwd=yard.root, columns=80)
    (log,) = yard.root.glob(".rvwheels/runs/*/*.log")
    assert (code, max(map(len, lines)) <= 80) == (0, True), lines
    assert {str(log.relative_to(yard.root)), yard.wheels[0].name} <= set(" ".join(lines).split())
    assert any(line.endswith(", 4 files compiled") for line in lines)
    assert any(re.search(r", file \d: \w+\.c", footer) for footer in footers)

    yard.add(extension_project(top="#include <yaml.h>"))
    code, lines, _ = on_terminal("build", "tiny", cwd=yard.root, columns=100)
    text = "\n".join(lines)
    assert (code, max(map(len, lines)) <= 100) == (1, True), text
    assert "tiny 1.0 cp313: expected to take about " in text
    after_start = text[text.index("requirements") :]
    for said_once in ("fatal error: yaml.h", "exited with code 1", "failed in step", "cause: ", ".log"):
        assert after_start.count(said_once) == 1, text
    assert "step: build" not in text
    assert "build: tiny.c:2:10: fatal error: yaml.h: No such file" in yard.run("report").out


def test_verbose_streams_the_log_and_a_disk_that_a_build_fills_is_named(yard, tmp_path):
    yard.add(build={"before-each": "echo filling up; for i in {1..9000}; do : >file$i; done"})
    # A build does not start with less than 5 GB free, so this disk runs out of files instead.
    with small_disk(tmp_path / "small", "size=5200m,nr_inodes=3000") as cache:
        outcome = yard.build("tiny", "--verbose", env={"RVWHEELS_CACHE": warm_cache(cache)}, expect=3)
    assert "tiny 1.0 cp313 | filling up\n" in outcome.err
    assert outcome.json["jobs"][0]["reason"] == f"no space left on the disk of {cache}"
