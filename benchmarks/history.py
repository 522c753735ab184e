"""`report` and `metrics` on 100,000 records: time and memory.

    python benchmarks/history.py [RECORDS [JOBS_IN_A_RUN]]

The records are real files, all from the last week, of 500 packages on four Pythons and two hosts. Each
command runs as a process, and finds a new run that it must index first.
"""

import json
import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

PYTHONS = ("cp312", "cp313", "cp314", "cp314t")
STEPS = ("fetch", "patch", "image", "requirements", "build", "repair", "licenses", "audit", "test", "deliver")
HOSTS = (("x86_64", "Model X", "exact"), ("riscv64", "Board R", "native"))
COMMANDS = (
    ("report",),
    ("report", "--days", "7"),
    ("report", "--days", "7", "--html", "report.html"),
    ("metrics",),
    ("metrics", "--json"),
)


def write_run(workspace: Path, number: int, size: int, age: float) -> None:
    chance = random.Random(number)
    run = f"run-{number:06}"
    folder = workspace / ".rvwheels/runs" / run
    folder.mkdir(parents=True)
    start = datetime.now(UTC) - timedelta(days=age, hours=1)
    package, (architecture, model, acceleration) = chance.randrange(500), chance.choice(HOSTS)
    for job in range(size):
        name, python = f"package-{(package + job // 4) % 500}", PYTHONS[(number + job) % 4]
        status = chance.choices(("built", "cached", "failed", "cancelled", "running"), (700, 200, 90, 9, 1))[
            0
        ]
        seconds = chance.uniform(60, 100) * (1 + package % 9)
        record = {
            "id": f"{run}-{job}",
            "run": run,
            "name": name,
            "version": "1.0",
            "python": python,
            "status": status,
            "queued_at": str(start - timedelta(seconds=chance.randrange(90))),
            "started_at": str(start),
            "finished_at": None if status == "running" else str(start + timedelta(seconds=seconds)),
            "inputs": {"key": f"{package * 10**6 + chance.randrange(20):064x}"},
            "image": {"name": "manylinux"},
            "host": {"architecture": architecture, "model": model},
            "acceleration": {"used": acceleration},
            "context": {
                "branch": "main",
                "commit": chance.randbytes(20).hex(),
                "url": f"https://ci.example/{run}",
            },
            "steps": [{"name": step, "seconds": seconds / len(STEPS)} for step in STEPS],
            "cache": {"downloaded_bytes": chance.randrange(10**7), "compiler_misses": chance.randrange(50)},
            "log": str(folder / f"{name}-1.0-{python}.log"),
        }
        if status == "failed":
            cause = chance.choice(("unknown", "out-of-memory", "illegal-instruction"))
            record["failure"] = {
                "step": chance.choice(("build", "test")),
                "message": "exit 1",
                "cause": cause,
            }
        (folder / f"{name}-1.0-{python}.record.json").write_text(json.dumps(record))


def measure(workspace: Path, arguments: tuple[str, ...]) -> tuple[float, float]:
    """Seconds, and the most megabytes resident."""
    command = [sys.executable, "-m", "builder", *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "GITHUB_STEP_SUMMARY"}
    start = time.perf_counter()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=workspace, env=environment, text=True, **streams) as process:
        complaint = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(complaint)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main(records: int = 100_000, size: int = 4) -> None:
    runs = records // size
    with TemporaryDirectory() as scratch:
        workspace = Path(scratch)
        for number in range(runs):
            write_run(workspace, number, size, 6.9 * (1 - number / runs))
        time.sleep(2)  # a younger file is read again by the next command
        print(f"| {runs * size:,} records in {runs:,} runs | seconds | MB |\n|---|---|---|")
        print("| first indexing | {:.1f} | {:.0f} |".format(*measure(workspace, ("report",))))
        for arguments in COMMANDS:
            results = []
            for _ in range(3):
                write_run(workspace, runs := runs + 1, min(size, 4), 0)
                results.append(measure(workspace, arguments))
            seconds, megabytes = sorted(results)[1]
            print(f"| `{' '.join(arguments)}` | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
