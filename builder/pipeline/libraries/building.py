"""One library, from its source to the files that it installed."""

from collections.abc import Sequence
from pathlib import Path

from builder.cache import key_of
from builder.containers.engine.container import CommandError, LibraryError
from builder.containers.job_folder import JobFolder, copy_tree
from builder.containers.spec import ContainerSpec
from builder.pipeline.environment.compiler_cache import compiler_cache
from builder.pipeline.environment.edits import Edits
from builder.pipeline.environment.outside import Outside
from builder.pipeline.environment.tool_twins import ToolTwins
from builder.pipeline.environment.variables import VENV
from builder.pipeline.environment.venv import create_venv
from builder.pipeline.environment.workbench import own_interpreter, workbench_for
from builder.pipeline.events import Log
from builder.pipeline.libraries import commands
from builder.pipeline.libraries.keeping import keep_library
from builder.pipeline.library_plan import PlannedLibrary
from builder.pipeline.owner import place_of
from builder.pipeline.run import Run
from builder.sources.index.resolve import resolve
from builder.sources.index.settings import configured_indexes
from builder.sources.tree import Sources, apply_patches, unpack_sources
from builder.store.libraries import BuiltLibrary
from builder.wheel.licenses.of_libraries import read_license


def build_library(
    run: Run,
    library: PlannedLibrary,
    needs: Sequence[BuiltLibrary],
    spec: ContainerSpec,
    entry: Path,
    log: Log,
) -> None:
    """Fill the empty folder `entry`."""
    sources = library.fetch(run.workspace)
    with spec.engine.folder() as root:
        pristine, folder = root / "pristine", JobFolder.create(root / "work")
        pristine.mkdir()
        unpack_sources(sources, pristine / "src", pristine / "resources")
        apply_patches(sources, pristine / "src", log.line)
        licensing = read_license(library.recipe, pristine / "src")

        copy_tree(pristine, folder.shared)
        install_libraries(needs, folder)
        _compile(run, library, sources, spec, pristine / "src", folder, log)
        keep_library(library, needs, licensing, spec.image.digest, pristine, folder, entry)


def install_libraries(libraries: Sequence[BuiltLibrary], folder: JobFolder) -> None:
    """Into the `$PREFIX` of a folder that no container has seen."""
    (folder.shared / "prefix").mkdir(exist_ok=True)
    for library in libraries:
        copy_tree(library.prefix, folder.shared / "prefix")


def _compile(
    run: Run,
    library: PlannedLibrary,
    sources: Sources,
    spec: ContainerSpec,
    source: Path,
    folder: JobFolder,
    log: Log,
) -> None:
    recipe, python = library.recipe, _python_of(spec)
    _install_tools(commands.tools_of(recipe, source), spec, python, folder)
    owner = key_of(place_of(run.workspace), library.inputs.recipe.get("source"))
    # Any file may appear while a library is configured, so objects are looked up by their preprocessed text.
    ccache = compiler_cache(spec, f"library-{recipe.canonical_name}", owner, None, run.options)
    outside = Outside(folder, log, own_interpreter(spec, python), sources.downloads)
    workbench = workbench_for(spec, recipe, sources, outside, ccache, python=python, venv=VENV)
    env = commands.variables_of(recipe, workbench.variables)
    command = commands.command_of(recipe, source, env)
    spec = Edits(run.workspace, recipe, source, folder, log, run.folder, sources.applied).allowed_in(spec)
    with spec.container(workbench.mounts, network=False) as container, outside.serving(container):
        try:
            spec.run(container, "build", command, log.write, env, commands.folder_of(recipe))
        except CommandError as error:
            problem = f"the build of the {library.label} exited with code {error.code}"
            raise LibraryError(problem, error.code, recipe.canonical_name) from error


def _python_of(spec: ContainerSpec) -> str:
    """The same for every package, whichever Pythons that is built for."""
    usual = [python for python in spec.image.kind.default_pythons if python in spec.facts.pythons]
    return next((python for python in usual if spec.host_python(python)), [*usual, *spec.facts.pythons][0])


def _install_tools(tools: Sequence[str], spec: ContainerSpec, python: str, folder: JobFolder) -> None:
    """From the user's own indexes, since a workspace must not shape what others get."""
    indexes, venv = configured_indexes(with_project=False), folder.shared / "venv"
    wheels = resolve(tools, spec.facts.target(python), indexes, spec.engine.cache) if tools else ()
    create_venv(spec, venv, python, VENV, wheels)
    ToolTwins(spec, indexes, python, VENV).add(venv, wheels)
