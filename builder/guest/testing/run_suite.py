"""Run a project's tests to their end or to a deadline, whatever crashes or hangs: `run_suite.py PLAN`.

PLAN is a JSON file with `scripts`, which are tried in turn until one works; `seconds` for them all;
`patience`, the seconds that one test may take; `explains`, whether a failed assertion shows its values; and
`only`, as for suite_plugin.py. The scripts' output is passed on. The last line is MARK and a report in JSON:
the number of the `script` that counts, each test's outcome, and how many were `unreached`.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

MARK = "rvwheels: suite report: "
COMMAND = "the test command"
"""Stands for a test, where the script fails outside pytest's tests or has none of those."""
MOST_RESTARTS = 10
LONGEST_TEXT = 3000
POLL_SECONDS = 0.1
SHARE_OF_COLLECTING = 1 / 3
"""Of the time that is left. Under emulation, importing all of a large suite would take the whole."""


class Outcomes:
    """What the plug-in has told, over all starts of one script."""

    def __init__(self) -> None:
        self.tests: dict[str, dict[str, Any]] = {}
        self.collected: set[str] = set()
        self.running: str | None = None

    def take(self, event: dict[str, Any]) -> None:
        self.collected.update(event.get("collected", ()))
        self.running = event.get("start")
        if name := event.pop("end", None):
            self.end(name, **event)

    def end(self, name: str, outcome: str, text: str, seconds: float) -> None:
        """A script may run a test twice, with other settings. Then a failure counts."""
        if name not in self.tests or self.tests[name]["outcome"] in ("passed", "imported", "skipped"):
            self.tests[name] = {"outcome": outcome, "text": text, "seconds": seconds}

    @property
    def has_worked(self) -> bool:
        """Whether a test passed, or the script at least found tests and came to its end."""
        has_passes = any(test["outcome"] == "passed" for test in self.tests.values())
        return has_passes or (bool(self.collected) and COMMAND not in self.tests)

    @property
    def done(self) -> list[str]:
        return [name for name, test in self.tests.items() if test["outcome"] != "imported"]


def variables_for(plan: dict[str, Any], plan_path: Path) -> dict[str, str]:
    variables = os.environ | {"SUITE_PLAN": str(plan_path), "PYTEST_PLUGINS": "_rvwheels_suite"}
    if not plan["explains"]:
        # Rewriting assertions is most of collecting.
        variables["PYTEST_ADDOPTS"] = f"{variables.get('PYTEST_ADDOPTS', '')} --assert=plain"
    return variables


def run_once(
    script: str, plan: dict[str, Any], outcomes: Outcomes, deadline: float
) -> tuple[int | None, str]:
    """The exit code, or None if it had to be stopped; and the end of the output."""
    with TemporaryDirectory() as folder:
        events_path, output_path, plan_path = (Path(folder, name) for name in ("events", "output", "plan"))
        events_path.touch()
        for_plugin = {
            "events": str(events_path),
            "done": outcomes.done,
            "only": plan["only"],
            "collecting": (deadline - time.monotonic()) * SHARE_OF_COLLECTING,
        }
        plan_path.write_text(json.dumps(for_plugin))
        with (
            output_path.open("wb") as written,
            output_path.open("rb") as output,
            events_path.open("rb") as events,
        ):
            process = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=written,
                stderr=written,
                env=variables_for(plan, plan_path),
                start_new_session=True,
            )
            tail, unfinished, heard = b"", b"", time.monotonic()
            while True:
                code = process.poll()
                printed = output.read()
                sys.stdout.buffer.write(printed)
                sys.stdout.flush()
                tail = (tail + printed)[-LONGEST_TEXT:]
                *lines, unfinished = (unfinished + events.read()).split(b"\n")
                for line in lines:
                    outcomes.take(json.loads(line))
                    heard = time.monotonic()
                is_stuck = outcomes.running and time.monotonic() - heard > plan["patience"]
                if code is not None or is_stuck or time.monotonic() > deadline:
                    break
                time.sleep(POLL_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return code, tail.decode(errors="replace")


def run_script(script: str, plan: dict[str, Any], deadline: float) -> Outcomes:
    """After a test has crashed or hung, the script starts again with the tests that are left."""
    outcomes = Outcomes()
    for _ in range(MOST_RESTARTS):
        code, output = run_once(script, plan, outcomes, deadline)
        culprit, outcomes.running = outcomes.running, None
        if code is None and time.monotonic() > deadline:
            print(f"\nrvwheels: the suite's {plan['seconds']:g} seconds are over")
            if not outcomes.tests:
                outcomes.collected.add(COMMAND)
            break
        if culprit is None:
            if code or not outcomes.tests:
                outcomes.end(COMMAND, "failed" if code else "passed", f"{output}\nexit code {code}", 0)
            break
        is_repeated = culprit in outcomes.done
        if code is None:
            outcomes.end(culprit, "slow", f"stopped after {plan['patience']:g} seconds", plan["patience"])
        else:
            outcomes.end(culprit, "crashed", f"{output}\nended the interpreter, with exit code {code}", 0)
        print(f"\nrvwheels: {culprit} {'takes too long' if code is None else 'crashed'}; going on without it")
        if is_repeated:
            break
    return outcomes


def main(plan: dict[str, Any]) -> None:
    deadline = time.monotonic() + plan["seconds"]
    attempts = []
    for script in plan["scripts"]:
        attempts.append(run_script(script, plan, deadline))
        if attempts[-1].has_worked or time.monotonic() > deadline:
            break
    # Where none has worked, the first has the most to say.
    number = len(attempts) - 1 if attempts[-1].has_worked else 0
    outcomes = attempts[number]
    report = {
        "script": number,
        "tests": outcomes.tests,
        "unreached": len(outcomes.collected - outcomes.tests.keys()),
    }
    print(f"\n{MARK}{json.dumps(report)}")


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
