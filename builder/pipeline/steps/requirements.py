"""The requirements step: a job's own copy of the prepared folder, with its requirements installed."""

from collections.abc import Sequence
from pathlib import Path

from builder.containers.engine.container import Mount
from builder.containers.job_folder import JOB, JobFolder, copy_tree
from builder.go import supply
from builder.pipeline.environment import BuildEnvironment, resolve_into_inbox
from builder.pipeline.environment.compiler_cache import STATISTICS, compiler_cache
from builder.pipeline.environment.edits import Edits
from builder.pipeline.environment.headers import surroundings_key
from builder.pipeline.environment.outside import Outside
from builder.pipeline.environment.requirements import WheelFinder
from builder.pipeline.environment.tool_twins import ToolTwins
from builder.pipeline.environment.variables import VENV, prepend
from builder.pipeline.environment.venv import create_venv
from builder.pipeline.environment.workbench import own_interpreter, workbench_for
from builder.pipeline.events import Listener, Log
from builder.pipeline.owner import owner_of
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.rust.toolchains import BIN, CARGO_VARIABLES, COMPONENTS

_NO_STRIPPING = {
    "SKBUILD_INSTALL_STRIP": "false",
    "MATURIN_STRIP": "false",
    "CARGO_PROFILE_RELEASE_STRIP": "none",
}


def install_requirements(
    run: Run,
    build: PreparedBuild,
    python: str,
    requirements: Sequence[str],
    root: Path,
    log: Log,
    listener: Listener = lambda _: None,
    extra_mounts: Sequence[Mount] = (),
    *,
    venv: str = VENV,
    emulate_python: bool = True,
) -> BuildEnvironment:
    """`listener` hears of the wheels now, and again if the backend asks for more as it builds."""
    spec, recipe, sources = build.spec, build.recipe, build.sources
    folder = _own_copy(build.folder, root)
    finder = WheelFinder(run, build.plan, spec, log, build.driver.constraints(python))
    wheels = resolve_into_inbox(finder, requirements, python, folder, listener)
    target = folder.shared / venv.removeprefix(f"{JOB}/")
    create_venv(spec, target, python, venv, wheels)
    ToolTwins(spec, finder.indexes, python, venv).add(target, wheels)

    surroundings = surroundings_key(spec, recipe, build.driver.project, folder.shared, target)
    owner = owner_of(run.workspace, recipe)
    debug_info = recipe.build.debug_info
    ccache = compiler_cache(
        spec, recipe.canonical_name, owner, surroundings, run.options, debug_info=debug_info
    )
    watched = build.driver.project.root if build.plan.is_watched else None
    outside = Outside(
        folder, log, own_interpreter(spec, python), sources.downloads, recipe.build.network, watched, listener
    )
    workbench = workbench_for(spec, recipe, sources, outside, ccache, python=python, venv=venv)
    variables = workbench.variables
    if debug_info:
        variables |= _NO_STRIPPING
    if build.rust:
        variables |= prepend(variables, "PATH", BIN, COMPONENTS) | CARGO_VARIABLES
        variables["CARGO_PROFILE_RELEASE_DEBUG"] = str(debug_info).lower()
    mounts = [*workbench.mounts, *extra_mounts, *build.rust]
    if build.go:
        mounts += build.go.mounts(spec.engine.cache)
        variables |= prepend(variables, "PATH", supply.BIN)
        variables |= build.go.variables(spec.cores, has_network=recipe.build.network, debug_info=debug_info)
    return BuildEnvironment(
        spec=spec,
        recipe=recipe,
        python=python,
        project=build.driver.project,
        folder=folder,
        mounts=tuple(dict.fromkeys(mounts)),
        variables=variables,
        venv=venv,
        requirements=tuple(requirements),
        wheels=wheels,
        emulate_python=emulate_python,
        finder=finder,
        on_resolved=listener,
        log=log,
        outside=outside,
        edits=Edits(
            run.workspace, recipe, build.driver.project.root, folder, log, run.folder, sources.applied
        ),
    )


def _own_copy(prepared: JobFolder, root: Path) -> JobFolder:
    folder = JobFolder.create(root)
    copy_tree(prepared.shared, folder.shared)
    # `before-all` may have left anything under these names, a link included, and the host writes there next.
    for name in (VENV.removeprefix(f"{JOB}/"), STATISTICS):
        if name in folder.names("."):
            (folder.shared / name).rename(folder.private / f"{name}.old")
    return folder
