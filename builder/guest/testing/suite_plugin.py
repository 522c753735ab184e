"""A pytest plug-in that tells run_suite.py when each test starts and how it ends.

$SUITE_PLAN names a JSON file with `events`, the file to append to; `done`, the tests to pass over;
`only`, the tests or files to run, or null for all; and `collecting`, the seconds after which a run of all
imports no further file. A test is named by its file, from site-packages or the source tree, so that it has
the same name on every machine.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

pytest: Any = importlib.import_module("pytest")

LONGEST_TEXT = 3000
TOP_FOLDER = re.compile(r".*/site-packages/|/job/(src|test)/")
# What would stop the run early, slow it down, hide its tests in other processes, or hold it to a deadline.
OPTIONS = {
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "cov_source": [],
    "numprocesses": 0,
    "dist": "no",
    "timeout": 0,
    "benchmark_disable": True,
    "randomly_reorganize": False,
    "randomly_seed": 0,
    "tbstyle": "short",
    "color": "no",
}


def name_of(path: object, node_id: str = "") -> str:
    _, separator, within = node_id.partition("::")
    return TOP_FOLDER.sub("", str(path), count=1) + separator + within


class Reporter:
    def __init__(self, plan: dict[str, Any]) -> None:
        # Opened now: a test may replace `open`, or the whole file system.
        self.events = os.open(plan["events"], os.O_WRONLY | os.O_APPEND)
        self.write = os.write
        self.pid = os.getpid()
        self.done = set(plan["done"])
        self.only = None if plan["only"] is None else set(plan["only"])
        self.files = {name.partition("::")[0] for name in self.only or ()}
        self.seen: dict[str, Any] = {}

    def tell(self, **event: object) -> None:
        if os.getpid() == self.pid:  # a test may fork, and its child go on into pytest
            self.write(self.events, json.dumps(event).encode() + b"\n")

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if collection_path.suffix != ".py" or collection_path.name == "__init__.py":
            return None
        name = name_of(collection_path)
        is_unwanted = self.only is not None and name not in self.files
        return True if name in self.done or is_unwanted else None

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_make_collect_report(self, collector: Any) -> Any:
        """Importing a file of tests can fail, crash or hang as a test can."""
        if not isinstance(collector, pytest.Module):
            yield
            return
        name, started = name_of(collector.path), time.monotonic()
        self.tell(start=name)
        report = (yield).get_result()
        if getattr(report, "is_left_out", False):
            self.tell(collected=[name])
        else:
            outcome = "imported" if report.passed else report.outcome
            self.tell(end=name, outcome=outcome, text=text_of(report), seconds=time.monotonic() - started)

    @pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = filter(self.is_wanted, items)
        self.tell(collected=[name_of(item.path, item.nodeid) for item in items])

    def is_wanted(self, item: Any) -> bool:
        name = name_of(item.path, item.nodeid)
        if name in self.done:
            return False
        return self.only is None or name in self.only or name_of(item.path) in self.only

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_protocol(self, item: Any) -> Any:
        name = name_of(item.path, item.nodeid)
        self.seen = {"outcome": "skipped", "text": "", "seconds": 0}
        self.tell(start=name)
        yield
        self.tell(end=name, **self.seen)

    def pytest_runtest_logreport(self, report: Any) -> None:
        """There is one for the set-up, one for the call or each subtest, and one for the tear-down."""
        self.seen["seconds"] += report.duration
        if self.seen["outcome"] == "failed":
            return
        if report.failed:
            self.seen.update(outcome="failed", text=text_of(report))
        elif report.passed and report.when == "call":
            self.seen.update(outcome="passed", text=text_of(report) if self.only else "")

    def pytest_sessionstart(self) -> None:
        """Before the tests are imported, since each keeps the settings that held then."""
        if find_spec("hypothesis"):
            forget_deadlines(importlib.import_module("hypothesis"))

    @pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
    def pytest_sessionfinish(self, session: Any) -> None:
        """A failure may yet be excused, so the rest of the project's command must run."""
        if session.exitstatus in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.OK
        self.tell(finished=True)


class CollectingLimit:
    """Leaves out the files that come too late, so that the tests of the others get their turn."""

    def __init__(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self.has_tests = False

    def pytest_itemcollected(self) -> None:
        self.has_tests = True

    @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_make_collect_report(self, collector: Any) -> Any:
        if isinstance(collector, pytest.Module) and self.has_tests and time.monotonic() > self.deadline:
            return pytest.CollectReport(collector.nodeid, "passed", None, [], is_left_out=True)
        return None


def text_of(report: Any) -> str:
    parts = [report.capstdout, report.capstderr, report.longreprtext]
    return "\n".join(part.rstrip() for part in parts if part)[-LONGEST_TEXT:]


def forget_deadlines(hypothesis: Any) -> None:
    """With the same examples on every machine, too."""
    ignored = {hypothesis.HealthCheck.too_slow, *hypothesis.settings.default.suppress_health_check}
    hypothesis.settings.register_profile(
        "rvwheels",
        hypothesis.settings.default,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=ignored,
    )
    hypothesis.settings.load_profile("rvwheels")


def set_options(options: Any) -> None:
    for name, value in OPTIONS.items():
        if hasattr(options, name):
            setattr(options, name, value)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
def pytest_load_initial_conftests(early_config: Any) -> Any:
    set_options(early_config.known_args_namespace)
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
def pytest_cmdline_main(config: Any) -> Any:
    # Taken away, so that a pytest which a test starts is left alone.
    if plan_path := os.environ.pop("SUITE_PLAN", None):
        os.environ.pop("PYTEST_PLUGINS", None)
        set_options(config.option)
        plan = json.loads(Path(plan_path).read_bytes())
        config.pluginmanager.register(Reporter(plan))
        if plan["only"] is None:
            config.pluginmanager.register(CollectingLimit(plan["collecting"]))
    yield
