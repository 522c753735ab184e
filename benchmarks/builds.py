"""Time rvwheels against cibuildwheel under QEMU: `python benchmarks/builds.py [PACKAGE…]`.

Both get the same image, the same sdist and the same import test, one after the other.
Downloads are warm for both: cibuildwheel's pip reads a local folder. Compiler caches and
our installed requirements are cold.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))

from builder.containers.engine.client import Engine
from builder.containers.engine.lifecycle import open_engine
from builder.containers.images.layers import with_packages
from builder.containers.images.names import reference_of
from builder.containers.images.prepare import prepare_image
from builder.containers.job_folder import JobFolder
from builder.pipeline.environment.project import read_project
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.sources.index.resolve import resolve
from builder.sources.index.settings import configured_indexes
from builder.sources.tree import fetch_sources, unpack_sources
from builder.workspace import Workspace, open_workspace
from tests.support.stand_in import stand_in

REPOSITORY = Path(__file__).resolve().parents[1]
PYTHON = "cp313"
BUILD = (sys.executable, "-m", "builder", "build")
IMPORTS = {
    "markupsafe": "markupsafe._speedups",
    "kiwisolver": "kiwisolver._cext",
    "pyyaml": "yaml._yaml",
    "contourpy": "contourpy._contourpy",
    "pycryptodome": "Crypto.Cipher.AES",
    "uvloop": "uvloop.loop",
}
AGAINST_CIBUILDWHEEL = ("markupsafe", "kiwisolver", "pyyaml", "contourpy")
NEEDS_FOR_IMPORT = {"contourpy": "numpy"}
IMAGE_FLAGS = "-fno-strict-overflow -Wsign-compare -DNDEBUG -g -O2 -Wall"
"""What the image's Python gives setuptools. The host's Python may ask for more or less work."""
PREPARED = ("apt", "downloads", "images", "twins")
"""The parts of the cache that a cold build keeps: downloads, and the image with its twin."""

ONE_LINE_PATCH = """\
Upstream-Status: Inappropriate

--- a/py/src/term.cpp
+++ b/py/src/term.cpp
@@ -1,2 +1,3 @@
+static const char patched[] __attribute__((used)) = "patched";
{}"""


def timed(command: list[str | Path], cwd: Path, env: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}")
    return time.perf_counter() - start


@dataclass(frozen=True)
class Case:
    recipe: PinnedRecipe
    workspace: Workspace
    folder: Path
    image: str
    imports: str

    @property
    def name(self) -> str:
        return self.recipe.canonical_name

    def source(self, label: str) -> JobFolder:
        job = JobFolder.create(self.folder / label)
        unpack_sources(
            fetch_sources(self.recipe, self.workspace), job.shared / "src", job.shared / "resources"
        )
        return job

    def rvwheels(self, label: str, *arguments: str) -> float:
        """A new label starts from a cold cache; the same one again continues with what the last run left."""
        root = self.folder / label
        if not root.exists():
            (root / "cache").mkdir(parents=True)
            for part in PREPARED:
                (root / "cache" / part).symlink_to(self.workspace.cache / part)
            recipe = yaml.safe_load((self.workspace.recipes / f"{self.name}.yaml").read_text())
            (root / "recipes").mkdir()
            (root / f"recipes/{self.name}.yaml").write_text(
                yaml.safe_dump(recipe | {"test": {"imports": [self.imports]}})
            )
            shutil.copytree(self.folder / "built", root / "wheelhouse")
        command = [*BUILD, f"{self.name}=={self.recipe.version}", f"--image={self.image}"]
        return timed(
            [*command, *(arguments or [f"--python={PYTHON}"])], root, {"RVWHEELS_CACHE": str(root / "cache")}
        )


def prepare(name: str, imports: str, workspace: Workspace, folder: Path, image: str = "debian") -> Case:
    """Build what the import test needs."""
    recipe = find_recipe(workspace.recipes, name)
    assert recipe
    (folder / "built").mkdir(parents=True)
    if needed := NEEDS_FOR_IMPORT.get(name):
        if not list(workspace.wheelhouse.glob(f"{needed}-*-{PYTHON}-*.whl")):
            timed([*BUILD, needed, "--image=debian", f"--python={PYTHON}"], workspace.root)
        for file in workspace.wheelhouse.glob(f"{needed}-*-{PYTHON}-*"):
            shutil.copy(file, folder / "built")
    return Case(recipe.at(next(reversed(recipe.versions))), workspace, folder, image, imports)


def offline_folder(case: Case, engine: Engine) -> tuple[str, Path]:
    """The image to build in, and a folder with every wheel that cibuildwheel's pip will ask for."""
    base = prepare_image(engine, case.image, reference_of(case.image, case.workspace.settings))
    image = with_packages(engine, base, case.recipe.system_packages, lambda _: None)
    pins = (files("cibuildwheel") / f"resources/constraints-python{PYTHON[2:]}.txt").read_text().splitlines()
    tools = ("virtualenv", "distlib", "filelock", "platformdirs", "python-discovery", "packaging")
    groups = [
        [pin for pin in pins if pin.partition("==")[0] in tools],
        ["ninja", "uv"],
        read_project(case.source("read"), ".").requires,
    ]
    links = shutil.copytree(
        case.folder / "built", case.folder / "links", ignore=shutil.ignore_patterns("*.json")
    )
    for group in groups:
        for wheel in resolve(group, image.facts.target(PYTHON), configured_indexes(), engine.cache):
            shutil.copy(wheel.path, links)
    with zipfile.ZipFile(next(links.glob("uv-*.whl"))) as archive:
        (links / "uv").write_bytes(
            archive.read(next(name for name in archive.namelist() if name.endswith("scripts/uv")))
        )
    (links / "uv").chmod(0o755)
    (links / "uv.toml").write_text('no-index = true\nfind-links = ["/links"]\n')
    return image.id.removeprefix("sha256:"), links


def cibuildwheel(case: Case, engine: Engine, image: str, links: Path, frontend: str) -> float:
    source = case.source(f"cibuildwheel-{frontend}").shared / "src"
    arguments = [f"--volume={links}:/links:ro", f"--volume={links}/uv:/usr/local/bin/uv:ro", "--network=none"]
    arguments += [f"--ulimit={name}={most}:{most}" for name, most in engine.ulimits().items()]
    variables = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": "/links",
        "UV_CONFIG_FILE": "/links/uv.toml",
        **case.recipe.env,
    }
    program = "podman" if engine.is_podman else "docker"
    env = {
        "DOCKER_HOST": engine.host,
        "CONTAINER_HOST": engine.host,
        "CIBW_CONTAINER_ENGINE": f"{program}; create_args: {' '.join(arguments)}",
        "CIBW_MANYLINUX_RISCV64_IMAGE": image,
        "CIBW_ENVIRONMENT": " ".join(f"{name}={value}" for name, value in variables.items()),
        "CIBW_BUILD_FRONTEND": frontend,
        "CIBW_TEST_COMMAND": f"python -c 'import {case.imports}'",
    }
    # An empty table keeps the project's own settings out.
    (defaults := case.folder / "defaults.toml").write_text("[tool.cibuildwheel]\n")
    only = f"--only={PYTHON}-manylinux_riscv64"
    return timed([sys.executable, "-m", "cibuildwheel", only, "--config-file", defaults], source, env)


def on_the_host(case: Case, python: str) -> float:
    """The backend alone, for the host's CPU with the host's compiler: no repair and no test."""
    job = case.source("host")
    environment = job.private / "bin/python"
    uv = [sys.executable, "-m", "uv"]
    timed([*uv, "venv", "--python", python, job.private], job.root)
    project = read_project(job, ".")
    requires = [*project.requires, "build", "ninja", "patchelf"]
    timed([*uv, "pip", "install", "--compile-bytecode", "--python", environment, *requires], job.root)
    env = {"PATH": f"{environment.parent}:{os.environ['PATH']}", **case.recipe.env}
    if project.backend != "mesonpy":
        env |= dict.fromkeys(("CFLAGS", "CXXFLAGS"), IMAGE_FLAGS)
    return timed([environment, "-m", "build", "--wheel", "--no-isolation"], job.shared / "src", env)


def further_measures(case: Case, baseline: float) -> list[str]:
    unchanged = statistics.median(case.rvwheels("cold") for _ in range(5))
    context = (case.source("patched").shared / "src/py/src/term.cpp").read_text().splitlines()[:2]
    patches = case.folder / "cold/patches" / case.name / case.recipe.version
    patches.mkdir(parents=True)
    (patches / "0001.patch").write_text(ONE_LINE_PATCH.format("".join(f" {line}\n" for line in context)))
    patched = case.rvwheels("cold")
    serial = case.rvwheels("serial", f"--python={PYTHON}", "--jobs=1")
    two = case.rvwheels("two", f"--python={PYTHON}", "--python=cp314", "--jobs=2")
    shown = statistics.median(
        timed([sys.executable, "-m", "builder", "--help"], case.folder) for _ in range(5)
    )
    return [
        f"| {case.name} after a one-line patch | {patched:.1f} s, {baseline / patched:.1f} times faster |",
        f"| nothing changed | {unchanged:.2f} s |",
        f"| two Pythons on two cores | {two:.1f} s, {two / serial:.2f} times one Python on one core |",
        f"| `rvwheels --help` | {shown:.2f} s |",
    ]


def measure(case: Case, arguments: argparse.Namespace) -> dict[str, float]:
    with open_engine(case.workspace.cache, print, lambda _: False, debian_image=True) as engine:
        image, links = offline_folder(case, engine)
        if case.recipe.system_packages.dnf or case.name == "markupsafe":
            case.rvwheels("untimed")  # layers and twins are made once for a machine
        seconds = {"rvwheels": case.rvwheels("cold")}
        if case.image == "debian":
            seconds["host"] = on_the_host(case, arguments.host_python)
        for frontend in arguments.frontends if case.name in AGAINST_CIBUILDWHEEL else ():
            seconds[frontend] = cibuildwheel(case, engine, image, links, frontend)
    return seconds


def step_times(case: Case, label: str) -> dict[str, float]:
    record = next((case.folder / label / "wheelhouse").glob(f"{case.name.replace('-', '_')}-*.json"))
    return {step["name"]: step["seconds"] for step in json.loads(record.read_text())["steps"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=f"of {', '.join(IMPORTS)}")
    parser.add_argument("--stand-in", action="store_true", help="use the likeness of the default image")
    parser.add_argument("--host-python", default="3.13", help="for the host's own build, as uv names it")
    parser.add_argument("--frontends", nargs="*", default=["default"], help="cibuildwheel's, as build[uv]")
    arguments = parser.parse_args()
    ratios, further = [], []
    with ExitStack() as stack:
        folder, image, names = Path(stack.enter_context(TemporaryDirectory())), "debian", tuple(IMPORTS)
        if arguments.stand_in:
            os.environ["RVWHEELS_MANYLINUX_IMAGE"] = stack.enter_context(stand_in(folder)).image
            image, names = "manylinux", AGAINST_CIBUILDWHEEL
        workspace = open_workspace(REPOSITORY)
        for name in arguments.packages or names:
            case = prepare(name, IMPORTS[name], workspace, folder / name, image)
            seconds = measure(case, arguments)
            ours = seconds.pop("rvwheels")
            others = [f"{who} {each:.1f} s ({each / ours:.2f} times ours)" for who, each in seconds.items()]
            print(f"{name} {case.recipe.version}: {ours:.1f} s", *others, sep="; ")
            print(f"  {step_times(case, 'cold')}", flush=True)
            if "default" in seconds:
                ratios.append(seconds["default"] / ours)
                if name == "kiwisolver" and image == "debian":
                    further = further_measures(case, seconds["default"])
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"| geometric mean against cibuildwheel | {mean:.1f} times faster |", *further, sep="\n")


if __name__ == "__main__":
    main()
