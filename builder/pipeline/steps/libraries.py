"""The libraries step: each library that a build needs, from the cache or built now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from builder.cache import folder_once, key_of
from builder.containers.images.layers import with_packages
from builder.containers.spec import ContainerSpec
from builder.containers.twin.toolchain import get_toolchain
from builder.errors import RvwheelsError
from builder.pipeline.environment.variables import PREFIX
from builder.pipeline.events import Log
from builder.pipeline.libraries.building import build_library
from builder.pipeline.library_plan import PlannedLibrary
from builder.pipeline.log_file import LogFile
from builder.pipeline.plan import PlannedBuild, divide
from builder.pipeline.run import Run
from builder.record import BundledLibrary, LibraryUsed
from builder.sources.libraries import system_packages_of
from builder.store.libraries import BuiltLibrary, entry_name, libraries_folder, source_version_of
from builder.wheel.licenses.of_libraries import LicensedLibrary


@dataclass(frozen=True)
class ReadyLibrary:
    built: BuiltLibrary
    used: LibraryUsed


def get_libraries(
    run: Run, build: PlannedBuild, libraries: Sequence[PlannedLibrary], log: Log
) -> Iterator[ReadyLibrary]:
    """`libraries` come after those that they need."""
    ready: dict[str, BuiltLibrary] = {}
    for library in libraries:
        one = _get_library(run, build, library, [ready[each.inputs.name] for each in library.needs], log)
        ready[library.inputs.name] = one.built
        log.line(f"{library.label}: {one.used.status}")
        yield one


def _get_library(
    run: Run, build: PlannedBuild, library: PlannedLibrary, needs: Sequence[BuiltLibrary], log: Log
) -> ReadyLibrary:
    spec = _spec_for(run, build, library, log)
    image, acceleration = spec.image, spec.toolchain.acceleration
    platform = key_of(
        # Each machine makes the built-in image for itself, from the same packages.
        image.name if image.kind.is_built_in else image.digest,
        image.facts.packages,
        (acceleration.used, acceleration.twin),
        [each.folder.name for each in needs],
    )
    # Under --no-cache a library is still built only once, and is gone when the run ends.
    home = spec.engine.scratch if run.options.no_cache else run.workspace.cache
    used = LibraryUsed(name=library.inputs.name, version=library.inputs.version, status="cached")

    def fill(entry: Path) -> None:
        nonlocal used
        log.tell(f"building the {library.label}")
        with spec.engine.time_limit(build.recipe.limits.timeout) as engine:
            _build_with_own_log(run, library, needs, replace(spec, engine=engine), entry, log)
        used = used.model_copy(update={"status": "built"})

    folder = folder_once(libraries_folder(home) / entry_name(library.inputs, platform), fill)
    return ReadyLibrary(BuiltLibrary(folder), used)


def _spec_for(run: Run, build: PlannedBuild, library: PlannedLibrary, log: Log) -> ContainerSpec:
    """With nothing of the package's recipe in it, so that every package gets the same library."""
    base, engine = run.engine.image(build.image, build.reference), run.engine.open()
    base = base.without_repos(build.recipe.system_packages.disable_repos)
    if not build.takes_updates:
        base = replace(base, updating="never")
    packages = system_packages_of(library.recipe, [each.named for each in library.needs])
    image = with_packages(engine, base, packages, log.write)
    budget = divide(run.cores, build.recipe.limits, 1)
    toolchain = get_toolchain(engine, image, run.accel, build.gcc)
    return ContainerSpec(engine, image, toolchain, budget.cores, budget.memory, run.shell_on_failure)


def _build_with_own_log(
    run: Run,
    library: PlannedLibrary,
    needs: Sequence[BuiltLibrary],
    spec: ContainerSpec,
    entry: Path,
    log: Log,
) -> None:
    """What a library's configure misses is no lack of the package's. So the job gets only a failed log."""
    path = run.folder / f"{library.label.replace(' ', '-')}.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    try:
        with LogFile(path) as file:
            build_library(run, library, needs, spec, entry, Log(log.label, (file,), log.report))
    except RvwheelsError:
        replace(log, report=lambda _: None).write(path.read_bytes())
        raise


def licensed(library: BuiltLibrary) -> LicensedLibrary:
    manifest = library.manifest
    name, version = manifest.inputs.name, manifest.inputs.version
    entry = BundledLibrary(
        filename=name,
        package=name,
        version=version,
        package_type="recipe",
        source_package=name,
        source_version=source_version_of(manifest.inputs),
        license=manifest.license,
        copyleft=manifest.copyleft,
    )
    return LicensedLibrary(entry, library.texts, frozenset(f"{PREFIX}/{file}" for file in manifest.files))
