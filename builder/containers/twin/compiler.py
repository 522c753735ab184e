"""The twin of an image's compiler and build tools, and the check that it gives the same results."""

import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers import DATA
from builder.containers.engine.client import ENGINE_ERRORS, Engine
from builder.containers.engine.container import GUEST, HOME, Mount
from builder.containers.facts import Image
from builder.containers.twin.host_tools import HostTools, HostToolsPlan, get_host_tools, host_archive
from builder.containers.twin.table import TwinProgram, nearest_first, numbers_of, twin_table
from builder.errors import InputError, NotReadyError, RvwheelsError
from builder.sources.debian_mirrors import SUITE

TWIN_HOME = f"{HOME}/twin"

_PLUGIN = "usr/libexec/gcc-cross/riscv64-linux-gnu/{}/liblto_plugin.so"


class NoTwinError(NotReadyError):
    """The tool has to be emulated, for the reason given."""


class TwinDiffersError(NoTwinError):
    """The probe ran both ways, with different results. Running it again would change nothing."""


@dataclass(frozen=True)
class Twin:
    id: str
    exact: bool
    mounts: tuple[Mount, ...]
    tools: HostTools

    @property
    def gcc(self) -> str:
        return _release(self.tools.versions[twin_table().twins[0].package])


def get_twin(engine: Engine, image: Image, *, allow_compatible: bool, gcc: str | None = None) -> Twin:
    """A compatible twin has the release of GCC that is nearest to `gcc`, by default the image's."""
    table, facts = twin_table(), image.facts
    if (facts.gcc or "").split(".")[0] != table.gcc_major:
        raise NoTwinError(f"the image's compiler is not GCC {table.gcc_major}")
    present = table.present_in(facts)
    if table.twins[0] in present and table.twins[0].package in facts.packages:
        packaged = [twin for twin in present if twin.package in facts.packages]
        tools = exact_tools(engine, packaged, facts.packages, image.updated)
        same = [twin for twin in packaged if twin.is_same_release(facts, tools.versions)]
        if all(twin in same for twin in present if twin.is_compiler):
            return _checked_twin(engine, image, tools, same, exact=True)
    if not allow_compatible:
        raise NoTwinError(f"its GCC {facts.gcc} has no exact twin; see --accel compatible")
    return _compatible_twin(engine, image, present, gcc or facts.gcc or "")


def _compatible_twin(engine: Engine, image: Image, present: Sequence[TwinProgram], gcc: str) -> Twin:
    """Testing can be broken on any day, and then the next suite serves."""
    table, facts, offered = twin_table(), image.facts, {}
    problem: RvwheelsError = NoTwinError(f"Debian has no GCC {table.gcc_major}")
    for suite in table.suites:
        try:
            archive = host_archive(engine.cache, suite)
            offered[suite] = archive.remembered_version(table.twins[0].package, image.digest)
        except NotReadyError as error:
            problem = error
    known = [
        each for each in present if each.is_compiler or facts.packages.keys() & {each.package, *each.like}
    ]
    for suite in nearest_first(gcc, offered):
        try:
            tools = _twin_tools(engine, known, suite, offered[suite])
            similar = [twin for twin in known if twin.is_compatible(facts, tools.versions)]
            return _checked_twin(engine, image, tools, similar, exact=False)
        except (NotReadyError, InputError) as error:
            problem = error
    raise problem


def exact_tools(
    engine: Engine, twins: Sequence[TwinProgram], packages: Mapping[str, str], updated: Collection[str] = ()
) -> HostTools:
    """For an image that has these versions of Debian's packages. An update of one fetches the tools again."""
    generation = packages[twin_table().twins[0].package]
    for package in sorted({twin.package for twin in twins if twin.package in updated}):
        generation += f" {package}={packages[package]}"
    return _twin_tools(engine, twins, SUITE, generation)


def _twin_tools(engine: Engine, twins: Sequence[TwinProgram], suite: str, generation: str) -> HostTools:
    plan = HostToolsPlan(
        name="toolchain",
        programs=tuple(sorted({"usr/bin/bash", *(twin.host for twin in twins if not _has_includes(twin))})),
        packages=tuple(sorted({*twin_table().packages, *(twin.package for twin in twins if not twin.bare)})),
        bare_packages=tuple(sorted({twin.package for twin in twins if twin.bare})),
        # Without it, `ar` would write an empty index for LTO objects and still exit 0.
        links=(("usr/lib/bfd-plugins/liblto_plugin.so", _PLUGIN.format(twin_table().gcc_major)),),
        suite=suite,
        generation=generation,
    )
    return get_host_tools(plan, engine.cache, engine.say)


def _release(version: str) -> str:
    return ".".join(map(str, numbers_of(version)))


def _has_includes(twin: TwinProgram) -> bool:
    return twin.wrapper == "compiler.sh" and twin.name != "lto1"


def _checked_twin(
    engine: Engine, image: Image, tools: HostTools, twins: Sequence[TwinProgram], *, exact: bool
) -> Twin:
    facts = image.facts
    versions = [facts.packages.get(twin.package) for twin in twins] if exact else [image.digest, facts.gcc]
    targets = [facts.files[twin.image] for twin in twins]
    originals = {target: facts.sizes[target] for target in targets}
    code = code_key(
        "containers/twin/compiler.py",
        "containers/twin/include_table.py",
        "containers/data/binutils.sh",
        "containers/data/compiler.sh",
        "guest/twin/check/probe.c*",
        "guest/twin/check/run.sh",
    )
    twin_id = key_of(tools.folder.name, tools.versions, versions, originals, facts.includes, code)[:16]

    def mounted(folder: Path) -> Twin:
        over = [
            Mount(
                folder / "wrappers" / twin.name if twin.wrapper else (tools.folder / twin.host).resolve(),
                target,
            )
            for twin, target in zip(twins, targets, strict=True)
        ]
        return Twin(twin_id, exact, (tools.mount, Mount(folder, TWIN_HOME), *over), tools)

    def fill(folder: Path) -> None:
        engine.say("checking the twin compiler against the image's own")
        with engine.container(image.id) as container:
            for twin, target in zip(twins, targets, strict=True):
                if twin.wrapper:
                    container.copy_out(target, _program(folder / "original" / twin.name))
                    _wrap(folder, image, tools, twin, exact)
        _compare(engine, image, mounted(folder))

    return mounted(folder_once(engine.cache / "twins" / f"twin-{twin_id}", fill))


def _program(path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.touch()
    path.chmod(0o755)
    return path


def _wrap(folder: Path, image: Image, tools: HostTools, twin: TwinProgram, exact: bool) -> None:
    from builder.containers.twin.include_table import set_include_folders

    program = f"{tools.home}/{twin.host}"
    if _has_includes(twin):
        shutil.copyfile(tools.folder / twin.host, _program(folder / twin.name))
        set_include_folders(folder / twin.name, image.facts.includes, tools)
        program = f"{TWIN_HOME}/{twin.name}"
    values = {
        "SHELL": f"{tools.home}/usr/bin/bash",
        "NAME": twin.name,
        "TWIN": program,
        "ORIGINAL": f"{TWIN_HOME}/original/{twin.name}",
        "PLUGIN": f"{tools.home}/{_PLUGIN.format(twin_table().gcc_major)}",
        "EXACT": "true" if exact else "false",
    }
    write_wrapper(folder / "wrappers" / twin.name, str(twin.wrapper), values)


def filled_script(template: str, values: Mapping[str, str]) -> str:
    """The script of that name in data/, with each @NAME@ filled in."""
    return re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], (DATA / template).read_text())


def write_wrapper(path: Path, template: str, values: Mapping[str, str]) -> None:
    _program(path).write_text(filled_script(template, values))


def _compare(engine: Engine, image: Image, twin: Twin) -> None:
    """An exact twin must give the same bytes; a compatible one, programs that print the same."""
    command = ["sh", f"{GUEST.target}/twin/check/run.sh", "bytes" if twin.exact else "output"]
    compare_both_ways(engine, image, [(command, twin.mounts), (command, ())])


def compare_both_ways(
    engine: Engine, image: Image, ways: Sequence[tuple[Sequence[str], Sequence[Mount]]]
) -> None:
    """Each way is a command and its mounts. The last word of each line that it prints names that line."""

    def lines_of(command: Sequence[str], mounts: Sequence[Mount]) -> list[str]:
        try:
            with engine.container(image.id, mounts) as container:
                return container.output(command, "run the probe").splitlines()
        except (NotReadyError, *ENGINE_ERRORS) as error:
            raise NoTwinError(f"the twin failed its check: {error}") from error

    with ThreadPoolExecutor(len(ways)) as pool:
        results = list(pool.map(lambda way: lines_of(*way), ways))
    if results[0] != results[1]:
        differing = sorted({line.split()[-1] for line in set(results[0]) ^ set(results[1])})
        raise TwinDiffersError(
            f"the twin failed its check: it differs from the emulated result in {', '.join(differing)}"
        )
