"""The build step: running the driver, and holding its wheels to the recipe's `build.kind`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from builder.containers.engine.container import Container
from builder.containers.twin.python import NeedsEmulationError
from builder.errors import FailedError, NotReadyError
from builder.pipeline.drivers import Driver
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.environment.compiler_cache import count_hits
from builder.pipeline.environment.setuptools_guard import guarded, require_all_extensions
from builder.pipeline.steps.additions import find_additions
from builder.pipeline.steps.compare import upstream_release
from builder.pythons import is_free_threaded, serves
from builder.recipe.model import PinnedRecipe
from builder.record import CacheUse
from builder.rust.toolchains import NATIVE_MARK
from builder.sources.index.upstream import release_of
from builder.wheel.further import further_names
from builder.wheel.reader import elf_files, has_purelib
from builder.wheel.writer import retag

_RAW_PLATFORM = "linux_riscv64"


@dataclass(frozen=True)
class BuiltWheels:
    """Not yet repaired. Repair needs the file system that made them, so their container still runs."""

    paths: tuple[Path, ...]
    """The package's own, and then those of `build.also`."""
    environment: BuildEnvironment
    container: Container
    cache_use: CacheUse
    added: Mapping[str, str]
    """Where that came from which `repair.add` has put in the package's own wheel."""


@contextmanager
def built_wheels(
    driver: Driver, environment: BuildEnvironment, emulated: Callable[[], BuildEnvironment]
) -> Iterator[BuiltWheels]:
    """`emulated` gives a fresh environment to start again in, should the interpreter's twin give up."""
    with ExitStack() as stack:
        try:
            used, container = stack.enter_context(driver.build(guarded(environment)))
        except NeedsEmulationError as error:
            environment.log.tell(f"{error.message}, so it starts again; {error.hint}")
            used, container = stack.enter_context(driver.build(guarded(emulated())))
        if NATIVE_MARK in used.folder.names("."):
            used.log.tell("the project asks Rust for target-cpu=native, which is taken as rv64gc")
        additions = find_additions(used, container)
        wheels = _take_wheels(used, additions.files)
        yield BuiltWheels(wheels, used, container, count_hits(used.folder), additions.origins)


def _take_wheels(environment: BuildEnvironment, added: Mapping[str, bytes]) -> tuple[Path, ...]:
    folder = environment.folder
    names = in_recipe_order(folder.names("wheels", ".whl"), environment.recipe)
    wheels = [folder.copy_out(f"wheels/{name}", folder.private / "raw" / name) for name in names]
    if added:
        wheels[0] = retag(wheels[0], folder.private / "with-additions", platform=_RAW_PLATFORM, added=added)
    if not elf_files(wheels[0]) and not _is_pure_requirement(environment, wheels[0]):
        if not _is_pure_for_each_platform(environment):
            raise FailedError(f"the build fell back to pure Python: {names[0]} holds no riscv64 code")
        wheels[0] = retag(wheels[0], folder.private / "for-linux", platform=_RAW_PLATFORM)
    for wheel in wheels:
        require_all_extensions(environment, wheel)
    return tuple(_as_its_kind(environment, wheel) for wheel in wheels)


def in_recipe_order(names: list[str], recipe: PinnedRecipe) -> list[str]:
    """Whether a single wheel has the right name is for the audit to say."""
    try:
        left = {parse_wheel_filename(name)[0]: name for name in names}
    except InvalidWheelFilename as error:
        raise FailedError(str(error), "check build.run") from error
    wanted = [canonicalize_name(name) for name in (recipe.name, *further_names(recipe))]
    if len(names) == len(wanted) == 1:
        return names
    if len(names) == len(wanted) and left.keys() == set(wanted):
        return [left[name] for name in wanted]

    expected = "one wheel" if len(wanted) == 1 else f"one wheel each of {', '.join(wanted)}"
    hint = "check build.run"
    has_one_of_each = wanted[0] in left and len(left) == len(names)
    if has_one_of_each and left.keys() - set(wanted):
        others = ", ".join(sorted(left.keys() - {wanted[0]}))
        hint = f"to deliver them all, set build: {{also: [{others}]}}"
    raise FailedError(
        f"the build must leave {expected} in $WHEEL_DIR, and left {', '.join(names) or 'none'}", hint
    )


def _is_pure_for_each_platform(environment: BuildEnvironment) -> bool:
    """Upstream may tag a wheel for each platform only because its Python code differs between them."""
    workspace = environment.finder.run.workspace
    with suppress(NotReadyError):  # the fall-back is then the error to show
        release = upstream_release(workspace, environment.recipe)
        theirs = release.outline_for(workspace.cache, environment.python)
        return theirs is not None and not theirs.has_native_code
    return False


def _is_pure_requirement(environment: BuildEnvironment, wheel: Path) -> bool:
    """A pure package that publishes only an sdist still has to be built for whatever needs it."""
    recipe, finder = environment.recipe, environment.finder
    if (
        not finder.build.is_requirement
        or recipe.source.kind != "sdist"
        or not wheel.name.endswith("-any.whl")
    ):
        return False
    return not release_of(finder.indexes, recipe.name, recipe.version).has_native_wheels


def _as_its_kind(environment: BuildEnvironment, wheel: Path) -> Path:
    python, kind = environment.python, environment.recipe.build.kind
    tags, out = parse_wheel_filename(wheel.name)[3], environment.folder.private / "retagged"
    if elf_files(wheel):
        if kind == "py3-none":
            return retag(wheel, out, python="py3", abi="none", platform=_RAW_PLATFORM)
        if any(tag.platform == "any" for tag in tags):
            raise FailedError(
                f"{wheel.name} holds native code but is tagged for any platform", "set build.kind: py3-none"
            )
        if kind == "abi3" and not is_free_threaded(python) and not any(tag.abi == "abi3" for tag in tags):
            return retag(wheel, out, python=python, abi="abi3")
        if has_purelib(wheel):
            wheel = retag(wheel, out)
    if not serves(wheel.name, python):
        raise FailedError(
            f"{wheel.name} is not for {python}, which built it", "check the project's wheel tags"
        )
    return wheel
