"""The build tools of the day of a release, for a project that today's tools no longer build."""

from collections.abc import Iterator
from datetime import UTC, datetime

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.dispatch.port.clues import Clues
from builder.dispatch.port.loop import Lesson
from builder.pipeline.environment.project import Project, project_in
from builder.pythons import minor_of
from builder.recipe.changes import RecipeChange
from builder.sources.index.upstream import release_of


def for_tools_that_moved_on(clues: Clues) -> Iterator[Lesson]:
    """A tool that is older than the Python may not run on it. So the first try goes no further back."""
    recipe = clues.recipe
    if recipe.source.path:
        return
    dates = [file.upload_time for file in release_of(clues.indexes, recipe.name, recipe.version).files]
    released = min(filter(None, dates), default=None)
    if released is None:
        return
    # CPython has a new version each October.
    python_released = datetime(2011 + minor_of(clues.record.python), 10, 31, tzinfo=UTC)
    tools = _tools_of(clues)
    earlier = tuple(change for change in clues.changes if change.location == ("build", "overrides"))
    yield _as_of(max(released, python_released), tools, clues, ())
    # Then one tool at a time. The backend comes last, since an old one seldom runs on a new Python.
    for name in sorted(tools, key=lambda name: name.replace("-", "_") in _project_of(clues).backend):
        yield _as_of(released, {name: tools[name]}, clues, earlier)


def _project_of(clues: Clues) -> Project:
    return project_in(clues.survey.root, clues.recipe.source.subdir or ".")


def _tools_of(clues: Clues) -> dict[str, SpecifierSet]:
    """Those that the project asks for itself, with its limits on each."""
    tools: dict[str, SpecifierSet] = {}
    target = clues.finder.image.facts.target(clues.record.python)
    for item in map(Requirement, _project_of(clues).requires):
        if target.needs(item):
            name = canonicalize_name(item.name)
            tools[name] = tools.get(name, SpecifierSet()) & item.specifier
    return tools


def _as_of(
    day: datetime, tools: dict[str, SpecifierSet], clues: Clues, replaced: tuple[RecipeChange, ...]
) -> Lesson:
    """Only versions with a wheel, since an old NumPy would take long to compile, and probably fail."""
    target = clues.finder.image.facts.target(clues.record.python)
    for used in clues.record.requirements:
        if used.name not in tools:
            continue
        then = [
            file.version
            for file in clues.indexes.files(used.name)
            if file.upload_time
            and file.upload_time <= day
            and not file.yanked
            and target.rank_of(file.filename)
        ]
        newest = max(tools[used.name].filter(then), default=None)
        if newest and newest < Version(used.version):
            reason = f"its newest on {day:%Y-%m-%d}; the build fails with {used.version}"
            steps = ("requirements", "build")
            yield RecipeChange(
                ("build", "overrides"), f"{used.name}=={newest}", reason, True, steps, None, replaced
            )
