"""The build step: running the driver, and holding its wheel to the recipe's `build.kind`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from builder.containers.engine.container import Container
from builder.containers.twin.python import NeedsEmulationError
from builder.errors import FailedError
from builder.pipeline.drivers import Driver
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.environment.compiler_cache import count_hits
from builder.pipeline.environment.setuptools_guard import guarded, require_all_extensions
from builder.pythons import is_free_threaded, serves
from builder.record import CacheUse
from builder.wheel.reader import elf_files
from builder.wheel.writer import retag

_RAW_PLATFORM = "linux_riscv64"


@dataclass(frozen=True)
class BuiltWheel:
    """Not yet repaired. Repair needs the file system that made it, so its container still runs."""

    path: Path
    environment: BuildEnvironment
    container: Container
    cache_use: CacheUse


@contextmanager
def built_wheel(
    driver: Driver, environment: BuildEnvironment, emulated: Callable[[], BuildEnvironment]
) -> Iterator[BuiltWheel]:
    """`emulated` gives a fresh environment to start again in, should the interpreter's twin give up."""
    with ExitStack() as stack:
        try:
            used, container = stack.enter_context(driver.build(guarded(environment)))
        except NeedsEmulationError as error:
            environment.log.tell(f"{error.message}, so it starts again; {error.hint}")
            used, container = stack.enter_context(driver.build(guarded(emulated())))
        yield BuiltWheel(_take_wheel(used), used, container, count_hits(used.folder))


def _take_wheel(environment: BuildEnvironment) -> Path:
    names = environment.folder.names("wheels", ".whl")
    if len(names) != 1:
        found = ", ".join(names) or "none"
        raise FailedError(
            f"the build must leave one wheel in $WHEEL_DIR, and left {found}", "check build.run"
        )
    wheel = environment.folder.copy_out(f"wheels/{names[0]}", environment.folder.private / "raw" / names[0])
    try:
        tags = parse_wheel_filename(wheel.name)[3]
    except InvalidWheelFilename as error:
        raise FailedError(str(error), "check build.run") from error
    if not elf_files(wheel):
        raise FailedError(f"the build fell back to pure Python: {wheel.name} holds no riscv64 code")
    require_all_extensions(environment, wheel)
    kind, out = environment.recipe.build.kind, environment.folder.private / "retagged"
    out.mkdir()
    if kind == "py3-none":
        return retag(wheel, out, python="py3", abi="none", platform=_RAW_PLATFORM)
    if any(tag.platform == "any" for tag in tags):
        raise FailedError(
            f"{wheel.name} holds native code but is tagged for any platform", "set build.kind: py3-none"
        )
    if (
        kind == "abi3"
        and not is_free_threaded(environment.python)
        and not any(tag.abi == "abi3" for tag in tags)
    ):
        return retag(wheel, out, python=environment.python, abi="abi3")
    if not serves(wheel.name, environment.python):
        raise FailedError(
            f"{wheel.name} is not for {environment.python}, which built it", "check the project's wheel tags"
        )
    return wheel
