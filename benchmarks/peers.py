"""The other ways to build a wheel: cibuildwheel for either CPU, and a project's backend by itself."""

import platform
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import uv
from cases import IMPORTS, PYTHON, Case, timed

from builder.containers.engine.client import Engine
from builder.containers.engine.container import Mount
from builder.containers.facts import Image
from builder.containers.images.judges import JUDGES, judge_image
from builder.containers.images.layers import with_packages
from builder.containers.images.store import image_once
from builder.containers.spec import bash
from builder.containers.twin.clang import clang_mounts
from builder.containers.twin.compiler import get_twin
from builder.go.modules import fetch_modules
from builder.go.project import modules_in
from builder.go.toolchains import debians_go
from builder.image_kinds import DEBIAN
from builder.pipeline.environment.project import read_project
from builder.pythons import minor_of
from builder.recipe.model import SystemPackages
from builder.sources.index.settings import configured_indexes

UV = Mount(Path(uv.find_uv_bin()), "/usr/local/bin/uv")
CLANG = {"CC": "clang", "CXX": "clang++", "LDFLAGS": "-fuse-ld=lld"}
CLANG_PACKAGES = ("clang", "lld")
SAME_WORK = dict.fromkeys(("CFLAGS", "CXXFLAGS"), "-fno-strict-overflow -DNDEBUG -O2 -Wall -g0")
"""As rvwheels compiles: with the image's optimisation, and without debug sections."""

MANYLINUX_LAYOUT = """
for name in gcc g++; do ln -s /usr/bin/$name-14 /usr/local/bin/$name; done
for name in gcc g++; do ln -s /usr/bin/$name-14 /usr/local/bin/$(uname -m)-linux-gnu-$name; done
for minor; do
    uv venv --python python3.$minor /opt/python/cp3$minor-cp3$minor
    uv pip install --compile-bytecode --python /opt/python/cp3$minor-cp3$minor pip build auditwheel patchelf
done
ln -s cp3$1-cp3$1 /opt/python/cp39-cp39
ln -s /opt/python/cp39-cp39/bin/{auditwheel,patchelf} /usr/local/bin
"""
INSTALL_BACKEND = """
uv venv --python python3.13 /venv
uv pip install --compile-bytecode build ninja patchelf "$@"
ask='import build; more = build.ProjectBuilder(".").get_requires_for_build("wheel")
open("/more", "w").write("\\n".join(more))'
cp -a . /asked && (cd /asked && python -c "$ask")
uv pip install --compile-bytecode --requirements /more
"""


def _index() -> dict[str, str]:
    return {"UV_DEFAULT_INDEX": configured_indexes().urls[0]}


def manylinux_for_the_host(engine: Engine) -> str:
    """Debian testing with GCC 14 and the default Pythons, laid out as the official image is."""
    minors = [str(minor_of(python)) for python in DEBIAN.default_pythons]
    packages = ["g++-14", "libyaml-dev", *(f"python3.{minor}-dev" for minor in minors)]
    base = judge_image(engine, DEBIAN.default_pythons[-1], packages, lambda _: None)
    reference = f"{JUDGES}:manylinux-{base[-16:]}"

    def make() -> None:
        with engine.container(base, [UV], network=True) as container:
            container.output([*bash(MANYLINUX_LAYOUT), *minors], "lay the image out", _index())
            container.commit(reference)

    return image_once(engine, reference, make)


@dataclass(frozen=True)
class Cibuildwheel:
    """It has its default settings, and its pip reads a local folder."""

    engine: Engine
    image: str
    machine: str
    pythons: Sequence[str]
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] | None = None

    @classmethod
    def for_the_host(cls, engine: Engine) -> "Cibuildwheel":
        return cls(engine, manylinux_for_the_host(engine), platform.machine(), DEBIAN.default_pythons)

    @classmethod
    def emulated(cls, engine: Engine, image: Image, case: Case) -> "Cibuildwheel":
        layer = with_packages(engine, image, case.recipe.system_packages, lambda _: None)
        return cls(engine, layer.id, "riscv64", [PYTHON])

    @classmethod
    def with_the_hosts_clang(cls, engine: Engine, image: Image) -> "Cibuildwheel":
        """Only clang and lld run on the host's CPU, as with the official image's own option."""
        packages = SystemPackages(apt=(*CLANG_PACKAGES, "libyaml-dev"))
        layer = with_packages(engine, image, packages, lambda _: None)
        twin = get_twin(engine, layer, allow_compatible=False)
        mounts = [twin.tools.mount, *clang_mounts(engine, layer, twin)]
        return cls(engine, layer.id, "riscv64", [PYTHON], mounts, CLANG)

    def seconds_for(self, case: Case) -> float:
        engine, links = self.engine, self._links(case)
        arguments = [
            f"--volume={each.source}:{each.target}:ro" for each in (Mount(links, "/links"), *self.mounts)
        ]
        arguments += [f"--ulimit={name}={most}:{most}" for name, most in engine.ulimits().items()]
        variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/links", **case.recipe.env, **(self.env or {})}
        program = "podman" if engine.is_podman else "docker"
        env = {
            "DOCKER_HOST": engine.host,
            "CONTAINER_HOST": engine.host,
            "CIBW_CONTAINER_ENGINE": f"{program}; create_args: --network=none {' '.join(arguments)}",
            f"CIBW_MANYLINUX_{self.machine.upper()}_IMAGE": self.image.removeprefix("sha256:"),
            "CIBW_ENVIRONMENT": " ".join(f"{name}={value}" for name, value in variables.items()),
            "CIBW_BUILD": " ".join(f"{python}-manylinux_{self.machine}" for python in self.pythons),
            "CIBW_TEST_COMMAND": f"python -c 'import {IMPORTS[case.name]}'",
        }
        # An empty table keeps the project's own settings out.
        (defaults := case.folder / "defaults.toml").write_text("[tool.cibuildwheel]\n")
        command = [sys.executable, "-m", "cibuildwheel", f"--archs={self.machine}", "--config-file", defaults]
        return timed([*command], case.source().shared / "src", env)

    def _links(self, case: Case) -> Path:
        """A folder with every wheel that pip will ask for."""
        links = case.folder / f"links-{self.machine}"
        if links.exists():
            return links
        tools = ("virtualenv", "distlib", "filelock", "platformdirs", "python-discovery", "packaging", "pip")
        platforms = [f"--platform=manylinux_2_{minor}_{self.machine}" for minor in range(17, 40)]
        for python in self.pythons:
            pins = (
                (files("cibuildwheel") / f"resources/constraints-python{python[2:]}.txt").read_text().split()
            )
            download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", f"--dest={links}"]
            download += [f"--python-version=3.{minor_of(python)}", *platforms]
            timed([*download, *(pin for pin in pins if pin.partition("==")[0] in tools)], case.folder)
            timed([*download, *read_project(case.source(), ".").requires], case.folder)
        return links


def backend_alone(engine: Engine, case: Case) -> float:
    """For the host's CPU, on Debian 13 and so with the same compilers. Installing is not timed."""
    job, recipe = case.source(), case.recipe
    image = judge_image(engine, PYTHON, recipe.system_packages.apt, lambda _: None)
    env = {
        **_index(),
        **SAME_WORK,
        **recipe.env,
        "VIRTUAL_ENV": "/venv",
        "PATH": "/venv/bin:/go/bin:/usr/local/bin:/usr/bin",
    }
    mounts = [UV, Mount(job.shared / "src", "/src", writable=True)]
    if modules := modules_in(job.shared / "src"):
        go = debians_go(engine, image)
        mounts += [Mount(go.root, "/go"), Mount(fetch_modules(go, modules, job.private, print), "/modules")]
        env |= {"GOPROXY": "file:///modules", "GOSUMDB": "off", "HOME": "/root"}
    with engine.container(image, mounts, network=True) as container:
        install = [*bash(f"cd /src\n{INSTALL_BACKEND}"), *read_project(job, ".").requires]
        container.output(install, "install the backend", env)
        start = time.perf_counter()
        container.output(
            bash("cd /src; python -m build --wheel --no-isolation --skip-dependency-check"), "build", env
        )
        return time.perf_counter() - start
