"""What the benchmarks of builds share: a package, rvwheels' time for it, and medians."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))

from builder.containers.job_folder import JobFolder
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.sources.tree import fetch_sources, unpack_sources
from builder.workspace import Workspace, open_workspace

REPOSITORY = Path(__file__).resolve().parents[1]
PYTHON = "cp313"
BUILD = (sys.executable, "-m", "builder", "build", "--tests=smoke")
IMPORTS = {
    "bitarray": "bitarray._bitarray",
    "chardet": "chardet.pipeline.utf8",
    "jiter": "jiter",
    "kiwisolver": "kiwisolver._cext",
    "markupsafe": "markupsafe._speedups",
    "pycryptodome": "Crypto.Cipher.AES",
    "pyyaml": "yaml._yaml",
    "regex": "regex._regex",
    "rpds-py": "rpds",
    "ruamel-yaml-clibz": "_ruamel_yaml_clibz",
    "starlark-go": "starlark_go",
    "ujson": "ujson",
    "uvloop": "uvloop.loop",
}
DOWNLOADS = ("apt", "downloads", "images", "rustup", "twins")
"""The parts of the cache that a cold build keeps."""
NO_FORGES = dict.fromkeys(("RVWHEELS_DOWNLOAD_MIRROR", "RUSTUP_DIST_SERVER"), "http://127.0.0.1:9")


def timed(command: list[str | Path], cwd: Path, env: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    variables = NO_FORGES | os.environ | (env or {})
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}")
    return time.perf_counter() - start


@dataclass(frozen=True)
class Timing:
    seconds: tuple[float, ...]

    @classmethod
    def of(cls, measure: Callable[[], float], repeats: int) -> "Timing":
        return cls(tuple(measure() for _ in range(repeats)))

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        spread = f" ({min(self.seconds):.1f} to {max(self.seconds):.1f})" if self.seconds[1:] else ""
        return f"{self.median:.1f}{spread}"


@dataclass(frozen=True)
class Case:
    recipe: PinnedRecipe
    workspace: Workspace
    folder: Path

    @classmethod
    def of(cls, name: str, scratch: Path, **more: object) -> "Case":
        """From benchmarks/recipes or the catalogue, with the import as its only test."""
        own = REPOSITORY / f"benchmarks/recipes/{name}.yaml"
        file = own if own.exists() else REPOSITORY / f"recipes/{name}.yaml"
        fields = yaml.safe_load(file.read_text()) | more
        fields["test"] = {**(fields.get("test", {}) if file == own else {}), "imports": [IMPORTS[name]]}
        folder = Path(mkdtemp(dir=scratch))
        (folder / "recipes").mkdir()
        (folder / "recipes" / file.name).write_text(yaml.safe_dump(fields, sort_keys=False))
        recipe = find_recipe(folder / "recipes", name)
        assert recipe
        return cls(recipe.at(next(reversed(recipe.versions))), open_workspace(folder), folder)

    @property
    def name(self) -> str:
        return self.recipe.canonical_name

    def source(self) -> JobFolder:
        job = JobFolder.create(Path(mkdtemp(dir=self.folder)))
        sources = fetch_sources(self.recipe, self.workspace)
        unpack_sources(sources, job.shared / "src", job.shared / "resources")
        return job

    def rvwheels(self, *arguments: str, image: str = "debian", keeps_requirements: bool = False) -> float:
        """With nothing compiled yet. Requirements are downloaded, and installed only if they are kept."""
        cache = self.folder / "cache"
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir()
        for part in (*DOWNLOADS, "go", *(["environments"] if keeps_requirements else [])):
            (self.workspace.cache / part).mkdir(exist_ok=True)
            (cache / part).symlink_to(self.workspace.cache / part)
        command = [*BUILD, f"{self.name}=={self.recipe.version}", f"--image={image}", *arguments]
        return timed([*command], self.folder, {"RVWHEELS_CACHE": str(cache)})


def profile_of(workspace: Path) -> str:
    """Of its last build for cp313."""
    records = workspace.glob(f".rvwheels/runs/*/*-{PYTHON}.record.json")
    record = json.loads(max(records, key=lambda file: file.stat().st_mtime).read_text())
    steps = ", ".join(f"{step['name']} {step['seconds']:.1f}" for step in record["steps"])
    return f"{steps}; emulated: {(record.get('emulated') or {}).get('programs')}"
