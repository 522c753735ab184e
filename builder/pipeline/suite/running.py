"""One run of a suite in a test bed, and what came of each test."""

import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from builder.containers.engine.container import GUEST, Sink
from builder.containers.job_folder import JobFolder
from builder.errors import FailedError
from builder.guest.testing.run_suite import MARK
from builder.pipeline.environment.variables import VENV
from builder.pipeline.suite.finding import Suite
from builder.pipeline.testbed import TestBed
from builder.sources.layout import leaves
from builder.wheel.install import site_packages

_SHARE_OF_ONE_TEST = 5
"""A test is stopped when it has taken a fifth of the suite's time."""
_LARGEST_REPORT = 256 << 20


class TestOutcome(BaseModel):
    outcome: Literal["passed", "failed", "crashed", "slow", "skipped", "imported"]
    """A file of tests has an outcome too, and `imported` is its pass."""
    text: str = ""
    seconds: float = 0

    @property
    def has_passed(self) -> bool:
        return self.outcome in ("passed", "imported")


class SuiteRun(BaseModel):
    """The report of guest/testing/run_suite.py."""

    script: int = 0
    tests: dict[str, TestOutcome]
    unreached: int = 0

    def named(self, *outcomes: str) -> list[str]:
        return [name for name, test in self.tests.items() if test.outcome in outcomes]


def patience_for(seconds: float) -> float:
    return seconds / _SHARE_OF_ONE_TEST


def add_suite(suite: Suite, source: Path, folder: JobFolder, python: str) -> None:
    """Give a new environment the plug-in, and the tests that a package has only in its source."""
    site = folder.shared / "venv" / site_packages(python)
    shutil.copyfile(GUEST.source / "testing/suite_plugin.py", site / "_rvwheels_suite.py")
    for holder, place in suite.inside_packages.items():
        for path in (source / holder, *(source / holder).rglob("*")):
            copy = site / place / path.relative_to(source / holder)
            is_plain = path.is_file() and not leaves(path, source) and not leaves(copy, site)
            if is_plain and (site / place.parts[0]).is_dir() and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)


def run_suite(
    bed: TestBed,
    scripts: Sequence[str],
    seconds: float,
    patience: float,
    only: Collection[str] | None = None,
    *,
    explains: bool = False,
) -> SuiteRun:
    output = _Output(bed.log.write)
    bed.execute("the suite", _command(bed, scripts, seconds, patience, only, explains), output.take)
    try:
        return SuiteRun.model_validate_json(output.report)
    except ValidationError as error:
        raise FailedError(f"the suite's report cannot be read: {error.errors()[0]['msg']}") from error


def backtrace_of_test(bed: TestBed, script: str, test: str, seconds: float) -> str:
    return bed.backtrace(_command(bed, [script], seconds, seconds, [test], explains=False))


def _command(
    bed: TestBed,
    scripts: Sequence[str],
    seconds: float,
    patience: float,
    only: Collection[str] | None,
    explains: bool,
) -> list[str]:
    plan = {
        "scripts": scripts,
        "seconds": seconds,
        "patience": patience,
        "explains": explains,
        "only": None if only is None else sorted(only),
    }
    script = f"{GUEST.target}/testing/run_suite.py"
    return [f"{VENV}/bin/python", "-IS", script, bed.hand_over(json.dumps(plan).encode())]


@dataclass
class _Output:
    """Passes on all but the report, which is the last line."""

    sink: Sink
    report: bytearray = field(default_factory=bytearray)
    _held: bytes = b""
    _has_begun: bool = False

    def take(self, chunk: bytes) -> None:
        if self._has_begun:
            if len(self.report) < _LARGEST_REPORT:
                self.report += chunk
            return
        before, mark, after = (self._held + chunk).partition(MARK.encode())
        self._has_begun = bool(mark)
        self.report += after
        # The mark may arrive in two pieces.
        cut = len(before) if mark else max(before.rfind(b"\n") + 1, len(before) - len(MARK))
        self.sink(before[:cut])
        self._held = before[cut:]
