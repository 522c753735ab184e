"""Time and memory of `rvwheels index` on 5,000 packages, each with ten versions of four wheels."""

import argparse
import hashlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from builder.image_kinds import MANYLINUX
from builder.pythons import PLATFORM
from builder.release.ledger import BuildFacts, Ledger, Release, ReleasedFile, update_ledger
from builder.workspace import open_workspace

VERSIONS = [f"1.{minor}.0" for minor in range(10)]
MODEL = "modelpackage"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def released_file(version: str, python: str, with_facts: bool) -> ReleasedFile:
    filename = f"{MODEL}-{version}-{python.removesuffix('t')}-{python}-{PLATFORM}.whl"
    facts = BuildFacts(
        image="manylinux",
        image_digest=f"sha256:{digest('image')}",
        compiler="exact",
        source=f"sha256:{digest(version)}",
        rvwheels="0.1.0",
        tested=[{"python": python, "cpu": "rv64"}],
        bundled=[{"filename": "libz-0f3a.so.1", "package": "zlib", "version": "1.3", "license": "Zlib"}],
    )
    return ReleasedFile(
        filename=filename,
        url=f"https://example.org/{MODEL}-v{version}/{filename}",
        sha256=digest(filename),
        size=123456,
        requires_python=">=3.10",
        upload_time="2026-01-01T00:00:00Z",
        metadata_sha256=digest(version),
        build=facts if with_facts else None,
    )


def write_workspace(root: Path, packages: int, with_facts: bool) -> None:
    """One ledger is written by rvwheels, and copied under other names: writing each would take minutes."""
    pythons = MANYLINUX.default_pythons
    releases = {
        version: Release(license="MIT", files=[released_file(version, each, with_facts) for each in pythons])
        for version in VERSIONS
    }
    (root / "recipes").mkdir(parents=True)
    update_ledger(open_workspace(root), MODEL, lambda _old: Ledger(name=MODEL, versions=releases))
    model = root / f"packages/{MODEL}.yaml"
    ledger = model.read_text()
    model.unlink()
    for name in (f"package{number}" for number in range(packages)):
        pins = "".join(f'  "{version}": {{sha256: "{digest(name + version)}"}}\n' for version in VERSIONS)
        (root / f"recipes/{name}.yaml").write_text(f"name: {name}\nlicense: MIT\nversions:\n{pins}")
        (root / f"packages/{name}.yaml").write_text(ledger.replace(MODEL, name))


def memory_of(process: int) -> int:
    """Kilobytes, of the process and its workers. A page that they share counts once."""
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        return own + sum(memory_of(int(child)) for child in children)
    return 0


def measure(case: str, code: Path, root: Path, out: Path, packages: int) -> None:
    command = [sys.executable, "-m", "builder", "-C", root, "index", "--out", out]
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    with subprocess.Popen(command, cwd=code, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, memory_of(process.pid))
            time.sleep(0.25)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert process.returncode == 0
    assert len(os.listdir(out / "packages")) == packages  # noqa: PTH208
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"| {case} | {seconds:.1f} | {cpu:.1f} | {peak / 1024:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", type=int, default=5000)
    parser.add_argument("--against", metavar="COMMIT", help="Also measure that commit of rvwheels.")
    arguments = parser.parse_args()
    here, packages = Path(__file__).resolve().parents[1], arguments.packages
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_workspace(folder / "plain", packages, with_facts=False)
        write_workspace(folder / "facts", packages, with_facts=True)
        print(f"| {packages} packages | seconds | CPU seconds | MB |\n|---|---|---|---|")
        if arguments.against:
            archive = subprocess.check_output(["git", "archive", arguments.against, "builder"], cwd=here)
            subprocess.run(["tar", "-xC", folder], input=archive, check=True)
            measure(f"at {arguments.against}", folder, folder / "plain", folder / "earlier", packages)
        measure("a new site", here, folder / "plain", folder / "site", packages)
        measure("nothing has changed", here, folder / "plain", folder / "site", packages)
        measure(
            "a new site, with how each wheel was built", here, folder / "facts", folder / "full", packages
        )


if __name__ == "__main__":
    main()
