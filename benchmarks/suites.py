"""Build packages from their bare names, and count the suites that ran unaided and the wheels refused."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

from builder.record import RECORD_SUFFIX, SuiteResult, read_record

NO_FORGES = {"RVWHEELS_DOWNLOAD_MIRROR": "http://127.0.0.1:9", "RUSTUP_DIST_SERVER": "http://127.0.0.1:9"}
"""Closed ports, unless the caller sets these. The result then depends on the package registries alone."""

# Chosen before any was tried with a suite, as small projects that have tests.
PACKAGES = """
    bitstruct ciso8601 crc32c cymem cytoolz editdistance ephem frozenlist hiredis httptools immutables
    inflate64 lazy-object-proxy lru-dict marisa-trie mmh3 msgpack murmurhash pyahocorasick pybcj pyclipper
    pycosat pyrsistent python-crfsuite python-rapidjson setproctitle simplejson time-machine xxhash zopfli
""".split()  # noqa: SIM905


def build(name: str, workspaces: Path, variables: Mapping[str, str]) -> tuple[bool, SuiteResult | None]:
    """Whether it was delivered, and how its suite went."""
    (workspaces / name).mkdir()
    command = [sys.executable, "-m", "builder", "-C", str(workspaces / name), "build", name, "--force"]
    start = time.monotonic()
    with (workspaces / f"{name}.txt").open("w") as messages:
        done = subprocess.run(
            [*command, "--json", "--image", "debian", "--python", "cp313"],
            env={**NO_FORGES, **os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=messages,
            check=False,
        )
    answer = json.loads(done.stdout)
    suite, outcome = None, answer.get("error", {}).get("message")
    for job in answer.get("jobs", ()):
        if job["name"] == name:
            record = read_record(Path(job["log"]).with_suffix(RECORD_SUFFIX))
            suite = next((test.suite for test in record.tested), None)
            outcome = f"{job['version']} {job['status']}. {job['reason'] or ''}"
    print(f"{name}, {time.monotonic() - start:.0f} s, {suite or 'no suite'}: {outcome}", flush=True)
    return done.returncode == 0, suite


def main(names: list[str], variables: Mapping[str, str]) -> None:
    workspaces = Path(mkdtemp(prefix="rvwheels-suites-"))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda name: build(name, workspaces, variables), names))
    ran = sum(1 for _, suite in results if suite and suite.passed)
    refused = sum(1 for is_delivered, _ in results if not is_delivered)
    print(f"of {len(names)}, {ran} had their suite run, and {refused} got no wheel; see {workspaces}")


if __name__ == "__main__":
    main(sys.argv[1:] or PACKAGES, {"RVWHEELS_CATALOGUE": "false"})
