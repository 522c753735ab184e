"""The repair and licenses steps. Both need the finished build's file system, so they run in its container."""

import importlib.metadata
import json
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from builder.cache import folder_once, key_of
from builder.containers.engine.container import GUEST, HOME, Mount
from builder.containers.engine.emulation import is_native
from builder.containers.facts import Image
from builder.containers.images.rpm_files import rpm_licenses
from builder.containers.job_folder import INBOX, JOB
from builder.containers.spec import ContainerSpec
from builder.containers.twin.host_tools import host_patchelf
from builder.containers.twin.python import TOOL_MINOR
from builder.errors import FailedError
from builder.go.licenses import with_go_modules
from builder.pipeline.drivers.project_settings.installs import CIBUILDWHEELS_ROOT
from builder.pipeline.environment.variables import SRC_DIR
from builder.pipeline.environment.venv import bytecode_source, compile_bytecode
from builder.pipeline.events import Log
from builder.pipeline.steps import PreparedBuild
from builder.pipeline.steps.build import BuiltWheels
from builder.pipeline.steps.libraries import licensed
from builder.pythons import oldest_first
from builder.record import Inputs
from builder.rust.licenses import with_crates
from builder.wheel.comparison import outline_of
from builder.wheel.finish import finish_wheel
from builder.wheel.further import FinishedWheel
from builder.wheel.libraries import library_name
from builder.wheel.licenses.collected import CollectedLicenses, in_utf8, is_license_path, read_collected
from builder.wheel.licenses.of_libraries import with_libraries
from builder.wheel.licenses.vendored import compiled_from, read_code_tree, with_vendored
from builder.wheel.own_license import has_own_license, own_license_texts
from builder.wheel.reader import elf_files, open_wheel
from builder.wheel.schemes import destination_of

# manylinux lets a wheel take these from the system, but a board without a desktop has none of them.
_OF_A_DESKTOP = (
    ("libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0"),
    ("libX11.so.6", "libXext.so.6", "libXrender.so.1", "libICE.so.6", "libSM.so.6", "libGL.so.1"),
)
_LACKING = "licenses-lacking"
_TOOLS = f"{HOME}/repair"
_DISTRIBUTIONS = ("auditwheel", "packaging", "pyelftools")


@dataclass(frozen=True)
class RepairTools:
    python: str
    mounts: tuple[Mount, ...]
    host_patchelf: bool


@dataclass(frozen=True)
class RepairedWheel:
    raw: Path
    path: Path
    bundled: Mapping[str, str]
    """The file in the container that each bundled library came from."""
    has_own_libraries: bool = False
    """Whether it also bundles libraries of the project's own code, which are not in `bundled`."""


def repair_tools(spec: ContainerSpec) -> RepairTools:
    """Always our own auditwheel, so that a wheel does not depend on where it was repaired."""
    pythons = spec.facts.pythons
    python = f"cp3{TOOL_MINOR}" if f"cp3{TOOL_MINOR}" in pythons else oldest_first(pythons)[-1]
    host = spec.host_python(python)

    def fill(folder: Path) -> None:
        for name in _DISTRIBUTIONS:
            for file in importlib.metadata.files(name) or []:
                if ".." not in file.parts and file.suffix != ".pyc":
                    (folder / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file.locate(), folder / file)
        (folder / "bin").mkdir()
        shutil.copy(host_patchelf(), folder / "bin")
        compile_bytecode(spec, folder, python, _TOOLS)

    versions = [importlib.metadata.version(name) for name in (*_DISTRIBUTIONS, "patchelf")]
    folder = folder_once(
        spec.engine.cache / "twins" / f"repair-{key_of(versions, bytecode_source(spec, python))[:16]}", fill
    )
    return RepairTools(
        python=host.executable if host else pythons[python].executable,
        mounts=(Mount(folder, _TOOLS), *(host.mounts if host else ())),
        host_patchelf=spec.toolchain.uses_host_tools or is_native(),
    )


def repair(built: BuiltWheels, tools: RepairTools, wheel: Path) -> RepairedWheel:
    added = dict(built.added) if wheel == built.paths[0] else {}
    if not elf_files(wheel):  # auditwheel refuses it
        return RepairedWheel(wheel, wheel, added)
    environment, container = built.environment, built.container
    out = f"repaired-{built.paths.index(wheel)}"
    shutil.copyfile(wheel, environment.folder.inbox / wheel.name)
    settings, env = environment.recipe.repair, environment.env
    arguments = ["repair", "--plat", "auto", "-z", "0", "--wheel-dir", f"{JOB}/{out}"]
    arguments += [f"--exclude={pattern}" for pattern in settings.exclude]
    if settings.strip and not environment.recipe.build.debug_info:
        arguments.append("--strip")
    # A project that looks for its library in the usual folder must not find what that needs in turn.
    if any(".libs/" in place for place in settings.add):
        arguments.append("--lib-sdir=.needed.libs")
    path = environment.spec.facts.env["PATH"]
    searched = filter(None, [env.get("AUDITWHEEL_LD_LIBRARY_PATH"), env["LD_LIBRARY_PATH"]])
    env |= {
        "PATH": f"{_TOOLS}/bin:{path}" if tools.host_patchelf else path,
        "AUDITWHEEL_PLAT": "auto",
        "BUNDLE_ANYWAY": " ".join(_only_needed_in_turn(wheel)),
        "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(searched),
    }
    script = [tools.python, "-IS", f"{GUEST.target}/repair/repair.py", _TOOLS, f"{JOB}/bundled.json"]
    environment.run(container, "repair", [*script, *arguments, f"{INBOX}/{wheel.name}"], env)
    names = environment.folder.names(out, ".whl")
    try:
        (name,) = names
        bundled = {
            str(key): str(value) for key, value in json.loads(environment.folder.read("bundled.json")).items()
        }
    except (ValueError, AttributeError) as error:
        raise FailedError(f"repair left {len(names)} wheels, or no list of libraries") from error
    repaired = environment.folder.copy_out(f"{out}/{name}", environment.folder.private / "repaired" / name)
    require_all_listed(wheel, repaired, bundled)
    return RepairedWheel(wheel, repaired, bundled | added)


def _only_needed_in_turn(wheel: Path) -> list[str]:
    """A project that links one of a family itself means the system's: two GLibs in a process do not mix."""
    linked = outline_of(wheel).linked
    families = (each for each in _OF_A_DESKTOP if not linked & set(map(library_name, each)))
    return [soname for family in families for soname in family if soname != "libGL.so.1"]  # the driver's


def require_all_listed(raw: Path, repaired: Path, bundled: Collection[str]) -> None:
    """The list comes from a hook inside auditwheel. A library that slipped past it would have no licence."""
    before = elf_files(raw)
    # auditwheel moves a program that needs a bundled library, and leaves a launcher in its place.
    programs = {PurePosixPath(path).name for path in before if destination_of(path).scheme == "scripts"}
    gained = {PurePosixPath(path).name for path in elf_files(repaired) if path not in before} - programs
    if gained != set(bundled):
        raise FailedError(
            f"repair bundled {', '.join(sorted(gained)) or 'nothing'}, "
            f"but listed {', '.join(sorted(bundled)) or 'nothing'}, so the licences would be wrong",
            "install rvwheels again, with the release of auditwheel that it asks for",
        )


def without_own_libraries(build: PreparedBuild, repaired: RepairedWheel) -> RepairedWheel:
    """A library that the build compiled in its source tree, from that tree, is licensed as a module is."""
    source, globs = build.tree.root, build.recipe.licenses.libraries
    in_the_tree = set()
    for name, path in repaired.bundled.items():
        is_described = any(fnmatchcase(each, glob) for each in (name, Path(path).name) for glob in globs)
        if path.startswith((f"{SRC_DIR}/", f"{CIBUILDWHEELS_ROOT}/")) and not is_described:
            in_the_tree.add(name)
    if not (source and in_the_tree):
        return repaired
    tree = read_code_tree(source, build.tree.subdir)
    own = in_the_tree & compiled_from(tree, repaired.path)
    others = {name: path for name, path in repaired.bundled.items() if name not in own}
    return replace(repaired, bundled=others, has_own_libraries=bool(own))


def collect_licenses(
    build: PreparedBuild, built: BuiltWheels, tools: RepairTools, repaired: RepairedWheel
) -> CollectedLicenses:
    libraries = list(map(licensed, build.libraries))
    of_recipes = sorted(path for library in libraries for path in library.files)
    collected = _collect_in_container(built, tools, repaired, of_recipes, build.test_spec.image)
    natives = elf_files(repaired.path) if libraries else []
    return with_libraries(collected, libraries, natives) if natives or collected.of_recipes else collected


def _collect_in_container(
    built: BuiltWheels, tools: RepairTools, repaired: RepairedWheel, of_recipes: list[str], untouched: Image
) -> CollectedLicenses:
    """`untouched` is an image in which no upstream code has run, and so may have the network."""
    environment, folder = built.environment, built.environment.folder
    licenses = environment.recipe.licenses
    if not repaired.bundled and not licenses.files:
        return CollectedLicenses()

    def collect(**more: str) -> None:
        request = {
            "bundled": dict(repaired.bundled),
            "of_recipes": of_recipes,
            **licenses.model_dump(),
            **more,
        }
        (folder.inbox / "licenses.json").write_text(json.dumps(request))
        script = [tools.python, "-IS", f"{GUEST.target}/repair/licenses.py"]
        environment.run(built.container, "licenses", [*script, f"{INBOX}/licenses.json", f"{JOB}/licenses"])

    collect(lacking=f"{JOB}/{_LACKING}")
    if _LACKING in folder.names("."):
        listed = folder.read(_LACKING).decode(errors="replace")
        for name, version in re.findall(r"^(\w[\w.+-]*) (\w[\w.+:~^-]*)$", listed, re.MULTILINE | re.ASCII):
            environment.log.tell(f"{name} installed no licence; asking the image's repositories for it")
            if texts := rpm_licenses(
                environment.spec.engine, untouched, name, version, environment.log.write
            ):
                shutil.copytree(texts, folder.inbox / "fetched" / name, dirs_exist_ok=True)
        collect(fetched=f"{INBOX}/fetched")
    return read_collected(lambda name: folder.read(f"licenses/{name}"))


def finish(
    build: PreparedBuild,
    built: BuiltWheels,
    repaired: RepairedWheel,
    licenses: CollectedLicenses,
    inputs: Inputs,
) -> FinishedWheel:
    """The wheel that is audited, tested and published."""
    environment, source = built.environment, build.tree.root
    if source and elf_files(repaired.raw):
        if build.rust:
            licenses = with_crates(licenses, environment.folder, environment.log.tell)
        if build.go:
            licenses = with_go_modules(
                licenses, build.go, repaired.raw, environment.folder, environment.log.tell
            )
        tree = read_code_tree(source, build.tree.subdir)
        fetched = [key for key, resource in build.recipe.resources.items() if resource.replaces]
        before, licenses = licenses, with_vendored(licenses, tree, repaired.raw, fetched)
        if repaired.has_own_libraries:
            licenses = with_vendored(licenses, tree, repaired.path)
        if added := [name.removeprefix("vendored/") for name in licenses.texts if name not in before.texts]:
            environment.log.tell(f"added the licences of vendored code: {', '.join(added)}")
    if source:
        licenses = _with_own_license(licenses, repaired.path, source, build.tree.subdir, environment.log)
    path = finish_wheel(
        repaired.path, environment.folder.private, recipe=build.recipe, inputs=inputs, collected=licenses
    )
    return FinishedWheel(path, licenses.bundled)


def _with_own_license(
    licenses: CollectedLicenses, wheel: Path, source: Path, subdir: str, log: Log
) -> CollectedLicenses:
    """Some backends leave it out. Only the usual place counts: a licence elsewhere may be a vendored one."""
    with open_wheel(wheel) as opened:
        metadata = opened.read(f"{opened.dist_info}/METADATA")
        if has_own_license((name for name in opened.files if name.startswith(opened.dist_info)), metadata):
            return licenses
    added = {}
    for name, text in own_license_texts(source, subdir).items():
        if name not in licenses.texts and is_license_path(name):
            added[name] = in_utf8(text)
    if added:
        log.tell(f"added the project's own {', '.join(added)}, which its build leaves out")
    return replace(licenses, texts={**licenses.texts, **added})
