"""Building one point of a bisection: as a trial, and apart from the workspace's wheels and history."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from builder.bisect.case import Case
from builder.bisect.outcomes import Outcome, outcome_of, raise_for_infrastructure
from builder.bisect.timeline import SOURCE, Commits
from builder.cache import key_of
from builder.containers.facts import Image
from builder.containers.images.names import reference_of
from builder.errors import NotReadyError
from builder.image_kinds import kind_of
from builder.pipeline.build import run_build
from builder.pipeline.kept import rejected_folder
from builder.pipeline.plan import plan_build
from builder.pipeline.run import Run
from builder.recipe.model import PinnedRecipe
from builder.sources.git.command import git
from builder.sources.tree import Sources, Trial, fetch_sources, unpack_sources
from builder.workspace import Workspace


def bisect_folder(workspace: Workspace) -> Path:
    return workspace.state / "bisect"


class _Aside(Workspace):
    """The history indexes only the usual `runs`."""

    @property
    def runs(self) -> Path:
        return bisect_folder(self) / "runs"


@dataclass(frozen=True)
class Point:
    image: str
    commits: Commits


@dataclass(frozen=True)
class TrialBuilds:
    run: Run
    case: Case
    pinned: Sources
    scratch: Path

    def image(self, name: str) -> Image:
        try:
            return self.run.engine.image(name, reference_of(name, self.run.workspace.settings))
        except NotReadyError as error:
            if len(self.case.images) == 1:
                raise
            hint = f"the same command goes on from here; `--skip {name}` leaves this image out"
            raise NotReadyError(error.message, hint) from error

    def key(self, point: Point) -> str:
        """Equal for two builds only if they have the same inputs, though tags move and folders change."""
        origin = str(self.pinned.origin).removesuffix(" debian=None")  # as in `_as_saved`
        given = (origin, self.pinned.patches, _as_saved(self.case.recipe))
        return key_of(given, self.case.python, self.run.accel, self.image(point.image).id, point.commits)

    def build(self, point: Point) -> Outcome:
        can_add_pythons = kind_of(point.image).is_built_in
        if not can_add_pythons and self.case.python not in self.image(point.image).facts.pythons:
            return Outcome(step="plan", message=f"the image has no {self.case.python}")
        options = replace(
            self.run.options,
            pythons=(self.case.python,),
            image=point.image,
            out=self.scratch / key_of(point.image)[:16],  # requirements that it builds belong to one image
            force=True,
            trial=self._trial(point.commits),
        )
        ended_before = len(self.run.ended.results)
        run = replace(self.run, workspace=_Aside(**vars(self.run.workspace)), options=options)
        build = plan_build(run.workspace, self._recipe(point.commits), options)
        (result,) = run_build(run, replace(build, takes_updates=len(self.case.images) == 1))
        for wheel in (*result.wheels, *rejected_folder(run).glob("*.whl")):
            wheel.unlink()
        for job in run.ended.results[ended_before:]:  # also the requirements that were built first
            raise_for_infrastructure(job, has_memory_limit=self.case.recipe.limits.memory is not None)
        return outcome_of(result)

    def _recipe(self, commits: Commits) -> PinnedRecipe:
        recipe = self.case.recipe
        resources = {
            key: resource.model_copy(update={"commit": commits.get(key)})
            for key, resource in recipe.resources.items()
        }
        # A trial is not told its version, but the pinned source is to build as it does for a release.
        version = self.pinned.env if commits.get(SOURCE, recipe.commit) == recipe.commit else {}
        return recipe.model_copy(update={"resources": resources, "env": version | recipe.env})

    def _trial(self, commits: Commits) -> Trial:
        """Always one, even of the pinned source: a resource or the image may be unreleased."""
        if SOURCE in commits:
            return Trial(ref=commits[SOURCE])
        if path := self.case.recipe.source.path:
            return Trial(source=self.run.workspace.root / Path(path).expanduser())
        folder = self.scratch / "source"
        if not folder.exists():
            unpack_sources(self.pinned, folder, self.scratch / "resources")
            # A folder is read as git lists it, and an sdist holds generated files that its .gitignore names.
            git(folder, "init", "--quiet", "--template=")
            git(folder, "add", "--all", "--force", "--intent-to-add")
        return Trial(source=folder)


_LATER_FIELDS = {
    "source": ("workdir", "debian"),
    "repair": ("add",),
    "build": ("debug-info", "go", "overrides", "also", "parallel", "may-fail", "cibuildwheel-variables"),
    "licenses": ("withheld-sources",),
    "test": ("machine", "may-fail", "suite", "suite-timeout"),
    "limits": ("runner", "job-per-python"),
}


def _as_saved(recipe: PinnedRecipe) -> dict[str, Any]:
    """Saved bisections hold a hash of this, so a field newer than they are stays out while it is unset."""
    whole, chosen = (recipe.model_dump(mode="json", exclude_defaults=flag) for flag in (False, True))
    for section, names in _LATER_FIELDS.items():
        for name in set(names) - set(chosen.get(section, ())):
            del whole[section][name]
    for name in {"libraries", "downloads"} - chosen.keys():
        del whole[name]
    for key, resource in whole["resources"].items():
        for name in {"debian", "sdist", "version", "replaces"} - chosen["resources"][key].keys():
            del resource[name]
    for packages in (whole["system-packages"], whole["test"]["system-packages"]):
        if not packages["optional"]:
            del packages["optional"]
    return whole


@contextmanager
def open_builds(run: Run, case: Case) -> Iterator[TrialBuilds]:
    pinned = fetch_sources(case.recipe, run.workspace)
    # Inside the run's scratch folder, which the next run clears away should this one be killed.
    with TemporaryDirectory(dir=run.engine.open(*case.images).scratch) as scratch:
        yield TrialBuilds(run, case, pinned, Path(scratch))
