"""The one way to prepare a build: the steps that all its jobs share, in their order.

    images_for ─▶ patched ─▶ equipped

There are three parts because a caller may have its answer after each, and then spares the rest.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from builder.containers.job_folder import JobFolder
from builder.pipeline.drivers import driver_for
from builder.pipeline.environment.project import read_project
from builder.pipeline.libraries.building import install_libraries
from builder.pipeline.plan import PlannedBuild, divide
from builder.pipeline.recorder import Recorder, add_to_all, shared_step
from builder.pipeline.results import planned_libraries
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild, go, prepare, rust
from builder.pipeline.steps.libraries import get_libraries
from builder.pipeline.steps.prepare import BuildImages
from builder.sources.tree import Sources


def images_for(run: Run, build: PlannedBuild, recorders: Sequence[Recorder]) -> BuildImages:
    with shared_step(recorders, build.label, "image") as log:
        images = prepare.get_images(run, build, log)
    add_to_all(recorders, images.used, images.acceleration)
    return images


@contextmanager
def patched(
    run: Run, build: PlannedBuild, sources: Sources, images: BuildImages, recorders: Sequence[Recorder]
) -> Iterator[PreparedBuild]:
    """The source, unpacked and patched. The recipe's time limit starts here."""
    cores = 1 if run.shell_on_failure else run.cores  # there is only one terminal
    budget = divide(cores, build.recipe.limits, len(recorders))
    with run.engine.open().time_limit(build.recipe.limits.timeout) as engine, engine.folder() as root:
        with shared_step(recorders, build.label, "patch") as log:
            folder = JobFolder.create(root)
            tree = prepare.lay_out(sources, folder, log)
            driver = driver_for(prepare.with_config_settings(build), read_project(folder, sources.subdir))
        spec, test_spec = images.specs(engine, budget, run.shell_on_failure)
        yield PreparedBuild(
            plan=build,
            building=tuple(recorder.job.python for recorder in recorders),
            sources=sources,
            tree=tree,
            driver=driver,
            spec=spec,
            test_spec=test_spec,
            folder=folder,
            budget=budget,
            platform=images.platform,
        )


@contextmanager
def equipped(
    run: Run, build: PreparedBuild, recorders: Sequence[Recorder], *, runs_scripts: bool = True
) -> Iterator[PreparedBuild]:
    """The build with all that its backend may need: libraries, compilers, and what `before-all` makes."""
    label, first = build.plan.label, recorders[0]
    with ExitStack() as stack:
        if runs_scripts and build.recipe.libraries:
            with shared_step(recorders, label, "libraries") as log:
                for ready in get_libraries(run, build.plan, planned_libraries(run, build.plan), log):
                    add_to_all(recorders, ready.used)
                    build = replace(build, libraries=(*build.libraries, ready.built))
                install_libraries(build.libraries, build.folder)
        if rust.is_wanted(build):
            with shared_step(recorders, label, "rust") as log:
                build, used, acceleration = rust.with_rust(run, build, log)
            add_to_all(recorders, used, acceleration)
        if runs_scripts and go.is_wanted(build):
            with shared_step(recorders, label, "go") as log:
                build = go.with_go(run, build, log)
        if runs_scripts and build.driver.has_before_all(build.building[0]):
            with shared_step(recorders, label, "before-all") as log:
                build, cache_use = stack.enter_context(prepare.after_before_all(run, build, log, first.add))
            first.add(cache_use)
        yield build
