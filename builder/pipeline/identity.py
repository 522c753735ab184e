"""The name and version of a project whose files do not state them.

Its backend is asked first, with no script run and nothing compiled. That answer is nearly always right, and
only the wheel knows for sure, so a build takes its final name and version from its wheel.
"""

import re
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder.containers.job_folder import INBOX
from builder.containers.twin.python import NeedsEmulationError
from builder.errors import FailedError
from builder.pipeline import preparation, results
from builder.pipeline.drivers.pep517 import call_backend
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.environment.variables import prepend
from builder.pipeline.events import EndedJobs, Log
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.recorder import Recorder, as_expected
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.pipeline.steps.requirements import install_requirements
from builder.recipe.model import PinnedRecipe
from builder.sources.tree import Sources

_OTHER_COMPILERS = ("gfortran", "clang", "clang++")
_REFUSING_COMPILER = '#!/bin/sh\necho "rvwheels: nothing is compiled only to learn a version" >&2\nexit 1\n'
# Matches $VERSION and ${VERSION}, but not $VERSION_SUFFIX.
_USES_THE_VERSION = re.compile(r"\$\{?VERSION\b|\{version\}")


def ask_backend(run: Run, build: PlannedBuild, sources: Sources) -> bytes | None:
    """The project's METADATA. None if the backend cannot tell it without building."""
    # It is no job of the run: its log lies apart, and its failure fails nothing.
    options = replace(run.options, release=frozenset())
    run = replace(run, options=options, is_check=True, ended=EndedJobs())
    build = replace(build, pythons=build.pythons[:1])
    recorders = [recorder := Recorder(run, build, build.jobs[0])]
    outcome = "only the version was asked for"
    try:
        images = preparation.images_for(run, build, recorders)
        with (
            preparation.patched(run, build, sources, images, recorders) as patched,
            preparation.equipped(run, patched, recorders, runs_scripts=False) as ready,
            recorder.step("version") as log,
        ):
            try:
                return _metadata(run, ready, log, build.recipe.build.emulate_python)
            except NeedsEmulationError:
                return _metadata(run, ready, log, emulate_python=True)
    except Exception as error:
        if (expected := as_expected(error)) is None:
            raise
        outcome = f"the version is not known yet: {expected.message}"
        return None
    finally:
        recorder.skip(outcome)


def _metadata(run: Run, build: PreparedBuild, log: Log, emulate_python: bool) -> bytes:
    python, driver = build.building[0], build.driver
    with build.spec.engine.folder() as root:
        wanted = driver.requirements(python)
        environment = install_requirements(
            run, build, python, wanted, root, log, emulate_python=emulate_python
        )
        # A command that fails here is no failure to look into.
        environment = replace(environment, spec=replace(environment.spec, shell_on_failure=None))
        with environment.container() as container:
            environment = _without_compilers(driver.with_own_variables(environment, container))
            call_backend(environment, container, "metadata", driver.config_settings(python))
        return environment.folder.read("METADATA")


def _without_compilers(environment: BuildEnvironment) -> BuildEnvironment:
    """Many a setup.py compiles a library as soon as it is run, whatever it is asked."""
    folder = environment.folder.inbox / "no-compilers"
    folder.mkdir()
    for name in (*environment.spec.facts.compilers, *_OTHER_COMPILERS):
        (folder / name).write_text(_REFUSING_COMPILER)
        (folder / name).chmod(0o755)
    return environment.with_variables(prepend(environment.variables, "PATH", f"{INBOX}/{folder.name}"))


def named_after(run: Run, build: PreparedBuild, wheel: Path, recorder: Recorder) -> PreparedBuild:
    """The build under its wheel's name and version, as far as its plan was unsure of them."""
    recipe, (name, version, _, _) = build.recipe, parse_wheel_filename(wheel.name)
    corrected = {}
    if "name" in build.plan.unsure_of and name != canonicalize_name(recipe.name):
        corrected["name"] = str(name)
    if "version" in build.plan.unsure_of and version != Version(recipe.version):
        corrected["version"] = str(version)
    if not corrected:
        return build

    plan = replace(build.plan, recipe=recipe.model_copy(update=corrected))
    recorder.log.tell(f"its wheel is that of {plan.label}")
    recorder.rename(plan)
    results.give_keys(run, recorder, results.inputs_of(run, plan, build.sources), build.platform)
    if "version" in corrected and _builds_with_its_version(recipe):
        raise FailedError(
            f"the build was told the version {recipe.version}, but its wheel has {version}",
            "state the version in pyproject.toml, or build without $VERSION",
        )
    driver = replace(build.driver, recipe=build.driver.recipe.model_copy(update=corrected))
    return replace(build, plan=plan, driver=driver)


def _builds_with_its_version(recipe: PinnedRecipe) -> bool:
    fields = recipe.model_dump_json(include={"env", "build"}, exclude={"build": {"cibuildwheel_variables"}})
    return bool(_USES_THE_VERSION.search(fields))
