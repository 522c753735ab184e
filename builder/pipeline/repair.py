"""Repair and licence collection: both need the finished build's file system, so they run in its container."""

import importlib.metadata
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from builder.cache import folder_once, key_of
from builder.containers.engine.container import GUEST, HOME, Container, Mount
from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import INBOX, JOB
from builder.containers.twin.host_tools import host_patchelf
from builder.containers.twin.python import TOOL_MINOR
from builder.containers.twin.toolchain import host_python
from builder.errors import FailedError
from builder.pipeline.environment import compile_bytecode
from builder.pipeline.site import Site
from builder.pipeline.workbench import Workbench
from builder.pythons import minor_of, oldest_first
from builder.wheel.licenses.collected import CollectedLicenses, read_collected

_TOOLS = f"{HOME}/repair"
_DISTRIBUTIONS = ("auditwheel", "packaging", "pyelftools")


@dataclass(frozen=True)
class RepairTools:
    python: str
    mounts: tuple[Mount, ...]
    host_patchelf: bool


def repair_tools(site: Site) -> RepairTools:
    """Always our own auditwheel, so that a wheel does not depend on where it was repaired."""
    pythons = site.image.facts.pythons
    python = f"cp3{TOOL_MINOR}" if f"cp3{TOOL_MINOR}" in pythons else oldest_first(pythons)[-1]
    host = host_python(site.session, site.toolchain, minor_of(python))

    def fill(folder: Path) -> None:
        for name in _DISTRIBUTIONS:
            for file in importlib.metadata.files(name) or []:
                if ".." not in file.parts and file.suffix != ".pyc":
                    (folder / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file.locate(), folder / file)
        (folder / "bin").mkdir()
        shutil.copy(host_patchelf(), folder / "bin")
        compile_bytecode(site, folder, python, _TOOLS)

    versions = [importlib.metadata.version(name) for name in (*_DISTRIBUTIONS, "patchelf")]
    folder = folder_once(
        site.session.cache / "twins" / f"repair-{key_of(versions, pythons[python].magic)[:16]}", fill
    )
    return RepairTools(
        python=host.executable if host else pythons[python].executable,
        mounts=(Mount(folder, _TOOLS), *(host.mounts if host else ())),
        host_patchelf=site.toolchain.uses_host_tools or is_native(),
    )


def repair(
    bench: Workbench, container: Container, tools: RepairTools, wheel: Path
) -> tuple[Path, dict[str, str]]:
    """The repaired wheel, and the file in the container that each bundled library came from."""
    shutil.copyfile(wheel, bench.folder.inbox / wheel.name)
    settings, env = bench.recipe.repair, bench.env
    arguments = ["repair", "--plat", "auto", "-z", "0", "--wheel-dir", f"{JOB}/repaired"]
    arguments += [f"--exclude={pattern}" for pattern in settings.exclude] + (
        ["--strip"] if settings.strip else []
    )
    path = bench.site.image.facts.env["PATH"]
    env |= {
        "PATH": f"{_TOOLS}/bin:{path}" if tools.host_patchelf else path,
        "AUDITWHEEL_PLAT": "auto",
        "AUDITWHEEL_LD_LIBRARY_PATH": env["LD_LIBRARY_PATH"],
    }
    script = [tools.python, "-IS", f"{GUEST.target}/repair.py", _TOOLS, f"{JOB}/bundled.json"]
    bench.run(container, "repair", [*script, *arguments, f"{INBOX}/{wheel.name}"], env)
    names = bench.folder.names("repaired", ".whl")
    try:
        (name,) = names
        bundled = {
            str(key): str(value) for key, value in json.loads(bench.folder.read("bundled.json")).items()
        }
    except (ValueError, AttributeError) as error:
        raise FailedError(f"repair left {len(names)} wheels, or no list of libraries") from error
    return bench.folder.copy_out(f"repaired/{name}", bench.folder.private / "repaired" / name), bundled


def collect_licenses(
    bench: Workbench, container: Container, tools: RepairTools, bundled: dict[str, str]
) -> CollectedLicenses:
    licenses = bench.recipe.licenses
    if not bundled and not licenses.files:
        return CollectedLicenses()
    (bench.folder.inbox / "licenses.json").write_text(
        json.dumps({"bundled": bundled, **licenses.model_dump()})
    )
    command = [
        tools.python,
        "-IS",
        f"{GUEST.target}/licenses.py",
        f"{INBOX}/licenses.json",
        f"{JOB}/licenses",
    ]
    bench.run(container, "licenses", command)
    return read_collected(lambda name: bench.folder.read(f"licenses/{name}"))
