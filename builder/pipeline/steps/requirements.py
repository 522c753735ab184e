"""The requirements step: a job's own copy of the prepared folder, with its requirements installed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from builder.containers.engine.container import Mount
from builder.containers.engine.emulation import cpuinfo_mounts
from builder.containers.job_folder import JOB, JobFolder, copy_tree
from builder.pipeline.environment import BuildEnvironment, resolve_into_inbox
from builder.pipeline.environment.compiler_cache import STATISTICS, compiler_cache
from builder.pipeline.environment.headers import surroundings_key
from builder.pipeline.environment.requirements import WheelFinder
from builder.pipeline.environment.variables import VENV, build_variables, prepend, script_variables
from builder.pipeline.environment.venv import create_venv, move_generators, move_programs
from builder.pipeline.events import BuildRequirements, Log
from builder.pipeline.owner import owner_of
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.record import BASELINE_CPU
from builder.rust.toolchains import BIN, CARGO_VARIABLES, COMPONENTS


def install_requirements(
    run: Run,
    build: PreparedBuild,
    python: str,
    requirements: Sequence[str],
    root: Path,
    log: Log,
    on_resolved: Callable[[BuildRequirements], None] = lambda _: None,
    extra_mounts: Sequence[Mount] = (),
    *,
    venv: str = VENV,
    emulate_python: bool = True,
) -> BuildEnvironment:
    """`on_resolved` hears of the wheels now, and again if the backend asks for more as it builds."""
    spec, recipe, sources = build.spec, build.recipe, build.sources
    folder = _own_copy(build.folder, root)
    finder = WheelFinder(run, build.plan, spec, log, build.driver.constraints(python))
    wheels = resolve_into_inbox(finder, requirements, python, folder, on_resolved)
    target = folder.shared / venv.removeprefix(f"{JOB}/")
    create_venv(spec, target, python, venv, wheels)
    host = spec.host_python(python)
    move_generators(target, python, venv, host)
    move_programs(target, wheels, spec, finder.indexes)

    surroundings = surroundings_key(spec, recipe, build.driver.project, folder.shared, target)
    owner = owner_of(run.workspace, recipe)
    ccache = compiler_cache(spec, recipe.canonical_name, owner, surroundings, run.options)
    common = script_variables(spec.facts.env, venv, recipe.version, sources.origin.commit or "", spec.cores)
    variables = {
        **build_variables(common, sources.epoch),
        **({} if recipe.build.network else {"PIP_NO_INDEX": "1"}),
        "QEMU_CPU": BASELINE_CPU,  # or a probe would find what the tests' CPU and most boards lack
        **spec.toolchain.env,
        **ccache.env,
        **sources.env,
    }
    if build.rust:
        variables |= prepend(variables, "PATH", BIN, COMPONENTS) | CARGO_VARIABLES
    twins = (*spec.toolchain.twin_mounts, *(host.mounts if host else ()))
    cpuinfo = cpuinfo_mounts(folder.private, spec.cores)
    return BuildEnvironment(
        spec=spec,
        recipe=recipe,
        python=python,
        project=build.driver.project,
        folder=folder,
        mounts=tuple(
            dict.fromkeys([*folder.mounts, *cpuinfo, *twins, *ccache.mounts, *extra_mounts, *build.rust])
        ),
        variables=variables,
        venv=venv,
        requirements=tuple(requirements),
        wheels=wheels,
        emulate_python=emulate_python,
        finder=finder,
        on_resolved=on_resolved,
        log=log,
    )


def _own_copy(prepared: JobFolder, root: Path) -> JobFolder:
    folder = JobFolder.create(root)
    copy_tree(prepared.shared, folder.shared)
    # `before-all` may have left anything under these names, a link included, and the host writes there next.
    for name in (VENV.removeprefix(f"{JOB}/"), STATISTICS):
        if name in folder.names("."):
            (folder.shared / name).rename(folder.private / f"{name}.old")
    return folder
