"""Building what an application lacks, and leaving all its wheels in one folder that is proved to install."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from builder.disk import replacing, sha256_of, write_atomically
from builder.dispatch.application.resolving import Application, is_fallback, remarks, require_solved
from builder.dispatch.executor import Machines
from builder.dispatch.image_pythons import pythons_in
from builder.dispatch.queue import run_builds
from builder.dispatch.requirements.loop import Lacking, Resolution, resolve_and_build
from builder.errors import FailedError, InputError, NotReadyError, RvwheelsError
from builder.pipeline.events import JobResult, Log, Message
from builder.pipeline.run import Run
from builder.record import record_path
from builder.sources.download import hash_of_download
from builder.sources.index.candidates import Candidate
from builder.sources.index.resolve import Choice
from builder.sources.index.target import TargetPython
from builder.sources.installers import using_settings

# Imported late elsewhere too: a dry run has no use for the engine's SDK.
if TYPE_CHECKING:
    from builder.containers.spec import ContainerSpec


@dataclass(frozen=True)
class Install:
    """The proof for one Python: pip installed these pins from the folder, or else `error`."""

    python: str
    pins: Path
    flags: tuple[str, ...]
    log: Path
    error: RvwheelsError | None = None


@dataclass(frozen=True)
class Gathered:
    resolutions: Sequence[Resolution]
    installs: Sequence[Install] = ()
    """For each Python that has all its wheels."""
    new_wheels: frozenset[str] = frozenset()
    """The names of those that this run has built."""

    @property
    def is_complete(self) -> bool:
        passed = [install for install in self.installs if not install.error]
        return len(passed) == sum(not resolution.skipped for resolution in self.resolutions)

    @property
    def remarks(self) -> list[str]:
        found: list[str] = []
        for resolution in self.resolutions:
            found += remarks(resolution)
        return list(dict.fromkeys(found))

    def require_solved(self) -> None:
        require_solved(self.resolutions)


def gather(run: Run, application: Application, forecast: Gathered, machines: Machines) -> Gathered:
    from builder.pipeline.steps.prepare import plain_spec

    pythons = _on_the_image(run, application)
    spec = plain_spec(run, application.image, application.reference, pythons)
    targets = [spec.facts.target(python).portable for python in pythons]
    resolutions = resolve_and_build(_ApplicationCustomer(run, application, targets, machines))
    if application.has_default_pythons and any(_is_whole(resolution) for resolution in resolutions):
        resolutions = [_skipped_with_its_jobs(resolution, run.ended.results) for resolution in resolutions]

    said_before = forecast.remarks
    for text in Gathered(resolutions).remarks:
        if text not in said_before:
            run.report(Message(text))
    installs = []
    for resolution in resolutions:
        if install := _fill(run, application, spec, resolution):
            installs.append(install)
    new_wheels: set[str] = set()
    for result in run.ended.results:
        new_wheels.update(wheel.name for wheel in result.wheels)
    return Gathered(resolutions, installs, frozenset(new_wheels))


def _on_the_image(run: Run, application: Application) -> Sequence[str]:
    """The application's Pythons, but for default ones that the image cannot have."""
    if not application.has_default_pythons:
        return application.pythons
    present = pythons_in(run, application.image, application.reference)
    for python in application.pythons:
        if python not in present:
            run.report(Message(f"{python} is skipped: the image has no {python}"))
    return [python for python in application.pythons if python in present] or application.pythons


def _is_whole(resolution: Resolution) -> bool:
    return not (resolution.skipped or resolution.lacking)


def _skipped_with_its_jobs(resolution: Resolution, results: Sequence[JobResult]) -> Resolution:
    """A Python that lacks only wheels which upstream has none of either is no failure."""
    lacking = {source.name for source in resolution.lacking}
    jobs = [each for each in results if each.record.name in lacking and resolution.python in each.pythons]
    if jobs and all(job.record.status == "skipped" and not job.exit_code for job in jobs):
        return replace(resolution, choices=(), skipped=jobs[0].record.reason)
    return resolution


@dataclass
class _ApplicationCustomer:
    run: Run
    application: Application
    targets: Sequence[TargetPython]
    machines: Machines
    _resolutions: Sequence[Resolution] = field(default=(), init=False)

    def resolve(self, *, is_first: bool) -> Sequence[Resolution]:
        self._resolutions = self.application.resolve(self.targets, is_first=is_first)
        require_solved(self._resolutions)
        return self._resolutions

    def build(self, lacking: Lacking) -> Collection[Candidate]:
        """All at once, so that a cluster can build them side by side."""
        builds = self.application.plan(self._resolutions, lacking)
        with using_settings(self.application.requirements.settings):
            results = run_builds(self.run, builds, self.machines)
        failed, blocked = _without_wheels(lacking, results)
        falling_back = _with_pure_wheels(failed) or _with_pure_wheels(blocked)
        self.application = replace(self.application, unbuildable=self.application.unbuildable | falling_back)
        # What only waited for a package may be built once that has its pure wheel.
        return lacking.keys() - blocked.keys() if falling_back else lacking.keys()


def _without_wheels(lacking: Lacking, results: Sequence[JobResult]) -> tuple[Lacking, Lacking]:
    """The sources that failed, and those that were skipped for another's failure.

    A fault of the machine is in neither: another run may well give the native wheel.
    """
    failed: dict[Candidate, list[Resolution]] = {}
    blocked: dict[Candidate, list[Resolution]] = {}
    jobs = {(result.record.name, python): result for result in results for python in result.pythons}
    for source, needing in lacking.items():
        for resolution in needing:
            job = jobs.get((source.name, resolution.python))
            if job is None or job.wheels or job.exit_code == NotReadyError.exit_code:
                continue
            if job.record.failure:
                failed.setdefault(source, []).append(resolution)
            elif job.exit_code:
                blocked.setdefault(source, []).append(resolution)
    return failed, blocked


def _with_pure_wheels(lacking: Lacking) -> set[tuple[str, str]]:
    """Each package with a Python. One whose pure wheel is ruled out may be here, but only once."""
    found = set()
    for source, needing in lacking.items():
        for resolution in needing:
            if resolution.finder.has_pure_wheel(source) and not is_fallback(source, resolution):
                found.add((source.name, resolution.python))
    return found


def _fill(
    run: Run, application: Application, spec: "ContainerSpec", resolution: Resolution
) -> Install | None:
    """Put the wheels that there are in `run.out`. If that is all of them, list them and prove the list."""
    from builder.pipeline.steps.install import install_with_pip

    python, pins = resolution.python, run.out / f"riscv64-{resolution.python}.txt"
    wheels = {}
    with using_settings(application.requirements.settings):
        for choice in resolution.choices:
            if choice.candidate.wheel:
                wheels[choice] = _put(resolution.finder.path_of(choice.candidate.wheel), run.out)
    if not _is_whole(resolution):
        pins.unlink(missing_ok=True)
        return None
    write_atomically(pins, _pins_text(python, wheels))

    # pip must not insist on what was overridden, nor on a package that was left out.
    rules = resolution.wanted.rules
    flags = ("--no-deps",) if rules.locked or rules.left_out or rules.overrides else ()
    install = Install(python, pins, flags, replace(run, is_check=True).folder / f"install-{python}.log")
    install.log.parent.mkdir(parents=True, exist_ok=True)
    with install.log.open("a+b", buffering=0) as file:
        log = Log(f"requirements {python}", (file,), run.report)
        try:
            _refuse_clashes(list(wheels.values()), log)
            if wheels:
                install_with_pip(spec, python, pins, list(wheels.values()), flags, log)
        except FailedError as error:
            pins.unlink()
            return replace(install, error=error)
    return install


def _refuse_clashes(wheels: Sequence[Path], log: Log) -> None:
    from builder.wheel.clashes import clashes_among

    if clashes := clashes_among([wheel for wheel in wheels if not wheel.name.endswith("-any.whl")]):
        for clash in clashes:
            log.line(str(clash))
        log.line("a process loads only the first, so give one another SONAME in its recipe, or leave one out")
        raise FailedError("the wheels cannot be used together")


def _put(downloaded: Path, out: Path) -> Path:
    target = out / downloaded.name
    if target.is_file() and sha256_of(target) == hash_of_download(downloaded):
        return target
    if target.exists() and record_path(target).exists():
        raise InputError(
            f"{target} was built here, and another file of that name is needed", "give another --out"
        )
    with replacing(target) as partial:
        shutil.copyfile(downloaded, partial)
    return target


def _pins_text(python: str, wheels: Mapping[Choice, Path]) -> str:
    """With the extras, so that pip checks for itself that nothing is missing."""
    lines = [f"# Written by rvwheels: the wheels in this folder for {python} on riscv64."]
    for choice in sorted(wheels, key=lambda choice: choice.candidate.name):
        name = choice.candidate.name
        if extras := sorted({need.extra for need in choice.needs if need.extra}):
            name += f"[{','.join(extras)}]"
        lines.append(f"{name}=={choice.candidate.version} --hash=sha256:{sha256_of(wheels[choice])}")
    return "\n".join(lines) + "\n"
