"""How long `rvwheels matrix` takes with 2,000 recipes of three versions each."""

import hashlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from builder.image_kinds import MANYLINUX
from builder.pythons import PLATFORM
from builder.release.ledger import Ledger, Release, ReleasedFile, update_ledger
from builder.workspace import Workspace, open_workspace

RECIPES = 2000
VERSIONS = ("1.0.0", "1.1.0", "2.0.0")
RUNS = 3


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def write_recipe(workspace: Workspace, name: str) -> None:
    pins = "".join(f'  "{version}": {{sha256: "{digest(name + version)}"}}\n' for version in VERSIONS)
    text = f"name: {name}\nlicense: MIT\nversions:\n{pins}test:\n  imports: [{name}._speedups]\n"
    (workspace.recipes / f"{name}.yaml").write_text(text)


def release_of(name: str, version: str) -> Release:
    tags = [f"{python.removesuffix('t')}-{python}-{PLATFORM}" for python in MANYLINUX.default_pythons]
    files = [
        ReleasedFile(
            filename=f"{name}-{version}-{tag}.whl",
            url=f"https://example.org/{name}-v{version}/{name}-{version}-{tag}.whl",
            sha256=digest(name + version + tag),
            size=123456,
            requires_python=">=3.10",
            upload_time="2026-01-01T00:00:00Z",
            metadata_sha256=digest(name + version),
        )
        for tag in tags
    ]
    return Release(license="MIT", files=files)


def write_ledger(workspace: Workspace, name: str, versions: tuple[str, ...]) -> None:
    ledger = Ledger(name=name, versions={version: release_of(name, version) for version in versions})
    update_ledger(workspace, name, lambda _old: ledger)


def measure(workspace: Workspace, case: str, expected_jobs: int) -> None:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        command = [sys.executable, "-m", "builder", "-C", workspace.root, "matrix"]
        done = subprocess.run(command, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
        assert len(json.loads(done.stdout)["include"]) == expected_jobs
    median = sorted(times)[RUNS // 2]
    print(f"| {case} | {expected_jobs} | {median:.2f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        workspace = open_workspace(Path(folder))
        workspace.recipes.mkdir()
        names = [f"package{number}" for number in range(RECIPES)]
        for name in names:
            write_recipe(workspace, name)
        print(f"| {RECIPES} recipes | jobs | seconds, median of {RUNS} |")
        print("|---|---|---|")
        measure(workspace, "nothing released", 256)
        for number, name in enumerate(names):
            write_ledger(workspace, name, VERSIONS if number % 100 else VERSIONS[:-1])
        measure(workspace, "all but 20 versions released, 4 wheels each", RECIPES // 100)


if __name__ == "__main__":
    main()
