"""A project's name and version. Where no file states them, its backend is asked, in a container."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from time import monotonic

from builder.cache import key_of, rvwheels_key
from builder.containers.twin.python import NeedsEmulationError
from builder.diagnosis.explain import explain_log
from builder.disk import write_atomically
from builder.errors import FailedError
from builder.pipeline.drivers.pep517 import backend_command
from builder.pipeline.environment.project import Project
from builder.pipeline.events import Log, StepEnded, StepStarted
from builder.pipeline.plan import PlannedBuild, divide
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild, prepare, rust
from builder.pipeline.steps.requirements import install_requirements
from builder.sources.tree import Sources, fetch_sources
from builder.wheel.metadata import metadata_field

NameAndVersion = tuple[str | None, str | None]

_STEP = "version"


def stated(project: Project, *, is_archive: bool) -> NameAndVersion:
    """A folder's PKG-INFO may be older than its files, so only that of an sdist counts."""
    if is_archive and (metadata := project.read("PKG-INFO")):
        return _named_in(metadata)
    table = project.document.get("project")
    return (table.get("name"), table.get("version")) if isinstance(table, dict) else (None, None)


def _named_in(metadata: bytes) -> NameAndVersion:
    return metadata_field(metadata, "Name"), metadata_field(metadata, "Version")


def from_backend(run: Run, build: PlannedBuild, label: str) -> NameAndVersion:
    """`build` has a stand-in for the version. The answer is kept for as long as the source is the same."""
    # Without `env`, which would tell setuptools-scm that stand-in.
    sources = replace(fetch_sources(build.recipe, run.workspace, run.options.trial), env={})
    recipe = build.recipe.model_dump(mode="json", exclude={"pythons"})
    key = key_of(recipe, sources.origin.model_dump(), sources.state, rvwheels_key())
    entry = run.workspace.cache / "results" / f"metadata-{key[:32]}"
    with suppress(FileNotFoundError):
        if not (run.options.force or run.options.no_cache):
            return _named_in(entry.read_bytes())
    with _logged(run, label) as log:
        metadata = _ask(run, replace(build, pythons=build.pythons[:1]), sources, log)
    write_atomically(entry, metadata)
    return _named_in(metadata)


@contextmanager
def _logged(run: Run, name: str) -> Iterator[Log]:
    path, start, ok = run.folder / f"{name[:80]}-{_STEP}.log", monotonic(), False
    path.parent.mkdir(parents=True, exist_ok=True)
    run.report(StepStarted(name, _STEP))
    try:
        with path.open("a+b", buffering=0) as file:
            yield Log(name, (file,), run.report)
        ok = True
    except FailedError as error:
        detail = [] if error.hint else explain_log(path).lines()
        lines = [f"the version of {name} cannot be found: {error.message}", *detail, f"log: {path}"]
        raise FailedError("\n".join(lines), error.hint) from error
    finally:
        run.report(StepEnded(name, _STEP, monotonic() - start, ok))


def _ask(run: Run, build: PlannedBuild, sources: Sources, log: Log) -> bytes:
    """After all that a build does first: `setup.py` may need any of it, or a script write the version."""
    images, budget = prepare.get_images(run, build, log), divide(run.cores, build.recipe.limits, 1)
    with run.engine.open().time_limit(build.recipe.limits.timeout) as engine, ExitStack() as kept:
        specs = images.specs(engine, budget, run.shell_on_failure)
        prepared = kept.enter_context(prepare.patched(build, build.pythons, sources, *specs, log))
        if rust.is_wanted(prepared):
            prepared = rust.with_rust(run, prepared, log)[0]
        if prepared.driver.has_before_all(build.pythons[0]):
            prepared = kept.enter_context(prepare.after_before_all(run, prepared, budget, log, _ignore))[0]
        try:
            return _metadata(run, prepared, log, build.recipe.build.emulate_python)
        except NeedsEmulationError:
            return _metadata(run, prepared, log, True)


def _metadata(run: Run, build: PreparedBuild, log: Log, emulate_python: bool) -> bytes:
    python, driver = build.building[0], build.driver
    with build.spec.engine.folder() as root:
        environment = install_requirements(
            run, build, python, driver.requirements(python), root, log, _ignore, emulate_python=emulate_python
        )
        with environment.container() as container:
            environment = driver.before_each(environment, container)
            command = backend_command(
                environment, "build", driver.config_settings(python), "project_metadata.py"
            )
            environment.run(container, "the backend", command)
        return environment.folder.read("METADATA")


def _ignore(_: object) -> None:
    """No record is kept of this."""
