"""Where a source tree has its tests, and how they are started. Its files are read, and never run."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from builder.disk import walked
from builder.errors import FailedError
from builder.pipeline.drivers import TestPlan
from builder.pipeline.drivers.drop_in import DropIn
from builder.pipeline.environment.project import Project
from builder.recipe.model import PinnedRecipe, Tests

_TEST_FILE = re.compile(r"(test\w*|\w+_tests?)\.py")
_TEST_FOLDER = re.compile(r"(?i)_?(unit_?)?tests?|testing|testsuite")
_HOLDS_TESTS = re.compile(rb"(?m)^\s*(async )?def test")
_OTHERS_CODE = re.compile(
    r"(?i)\..*|_?vendor\w*|third.?party|3rd.?party|deps|ext(ern(al)?)?|subprojects|submodules|contrib"
    r"|docs?|examples?|bench\w*|build|tools|scripts|fuzz\w*"
)
_PYTEST = re.compile(r"\bpy\.?test\b")
_NO_CONFTEST = "-c /dev/null --rootdir=. --noconftest"
_WAYS_TO_START = ("", "-c /dev/null --rootdir=.", _NO_CONFTEST)
"""A project's settings for pytest, or its conftest.py, may need another pytest or what riscv64 lacks."""
_BY_MODULE = ("--override-ini=consider_namespace_packages=true", "--pyargs")
"""A folder of tests often has no `__init__.py`."""
_DEEPEST_FOLDER = 3
"""As in `bindings/python/tests`. Anything deeper is a vendored project's."""
_LOOKED_AT = 1 << 18


@dataclass(frozen=True)
class Suite:
    scripts: tuple[str, ...]
    """Ways to run it, the most promising first."""
    files: tuple[PurePosixPath, ...]
    """The tests that were found, from the project's folder."""
    inside_packages: dict[PurePosixPath, PurePosixPath]
    """For the tests inside a package: each one's file or folder, and its place in site-packages."""
    own: TestPlan
    """The project's settings for cibuildwheel. Empty if it has no test command."""

    @property
    def reason(self) -> str:
        if self.own.script:
            return "the project's [tool.cibuildwheel] has a test command"
        return f"the source has tests, such as {self.files[0]}"

    def notes_on(self, script: str) -> list[str]:
        """What is lost if only this one of the scripts works."""
        if script == self.own.script and script != self.scripts[0]:
            return ["pytest could not start the source's tests, so only the project's command ran"]
        if _NO_CONFTEST in script:
            return ["the tests started only without conftest.py, and so lack its fixtures"]
        return []


def find_suite(
    recipe: PinnedRecipe, project: Project, python: str, installed: Collection[PurePosixPath] | None = None
) -> Suite | None:
    """`installed` has the folders that the wheel puts in site-packages, once there is a wheel."""
    folder = project.root / project.subdir
    files = _test_files(folder)
    inside_packages, outside = {}, []
    for file in files:
        holder = _holder_of(file)
        package = _package_around(folder, holder)
        if package and (place := _place_of(package, installed)):
            inside_packages[holder] = place / holder.relative_to(package)
        elif _is_the_projects_own(holder, file):
            outside.append(file)

    own = _own_plan(recipe, project, python)
    found = [_pytest_on(project, outside)] if outside else []
    if inside_packages:
        modules = {".".join(place.with_suffix("").parts) for place in inside_packages.values()}
        found.append(shlex.join(["python", "-m", "pytest", "-q", *_BY_MODULE, *sorted(modules)]))
    scripts = []
    for options in _WAYS_TO_START if found else ():
        scripts.append("\n".join([f'export PYTEST_ADDOPTS="{options} ${{PYTEST_ADDOPTS-}}"', *found]))
    # A command that does not name pytest gives one verdict for all its tests, so it comes last.
    if own.script:
        scripts.insert(0 if _PYTEST.search(own.script) else len(scripts), own.script)
    if not scripts:
        return None
    inside = [file for file in files if _holder_of(file) in inside_packages]
    return Suite(tuple(scripts), (*outside, *inside), inside_packages, own)


def _own_plan(recipe: PinnedRecipe, project: Project, python: str) -> TestPlan:
    """Settings that cannot be read give none, and the tests are then found by their names."""
    without_a_script = recipe.model_copy(update={"test": Tests(env=recipe.test.env)})
    with suppress(FailedError, ValueError):
        return DropIn(without_a_script, project).test_plan(python)
    return TestPlan()


def _test_files(root: Path) -> list[PurePosixPath]:
    files = []
    for folder, inner, names in walked(root) if root.is_dir() else ():
        inner[:] = sorted(name for name in inner if not _OTHERS_CODE.fullmatch(name))
        for name in sorted(filter(_TEST_FILE.fullmatch, names)):
            path = Path(folder, name)
            if path.is_file() and not path.is_symlink() and _HOLDS_TESTS.search(start_of(path)):
                files.append(PurePosixPath(path.relative_to(root)))
    return files


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_LOOKED_AT)


def _holder_of(file: PurePosixPath) -> PurePosixPath:
    """The outermost folder of tests around a file, or else the file itself."""
    for folder in reversed(file.parents):
        if _TEST_FOLDER.fullmatch(folder.name):
            return folder
    return file


def _package_around(root: Path, path: PurePosixPath) -> PurePosixPath | None:
    """The outermost package that has an `__init__.py`."""
    package = None
    for folder in path.parents[:-1]:
        if not (root / folder / "__init__.py").is_file():
            break
        package = folder
    return package


def _place_of(package: PurePosixPath, installed: Collection[PurePosixPath] | None) -> PurePosixPath | None:
    """Only the wheel tells a namespace, as in `zope/interface`, from a mere folder, as in `src/demo`."""
    if installed is None:
        return PurePosixPath(package.name)
    places = (package.relative_to(folder) for folder in reversed(package.parents))
    return next((place for place in places if place in installed), None)


def _is_the_projects_own(holder: PurePosixPath, file: PurePosixPath) -> bool:
    if holder == file:
        return len(file.parts) <= 2
    return len(holder.parts) <= _DEEPEST_FOLDER


def _pytest_on(project: Project, files: list[PurePosixPath]) -> str:
    """The shallowest tests are the project's. pytest finds only some names by itself, such as `test_*.py`."""
    holders = {_holder_of(file) for file in files}
    in_folders = holders - set(files)
    depth = min(len(holder.parts) for holder in in_folders or holders)
    paths = sorted(f"./{holder}" for holder in holders if len(holder.parts) <= depth)
    command = [
        "python",
        "-m",
        "pytest",
        "-q",
        "--override-ini=python_files=test*.py *_test.py *_tests.py",
        *paths,
    ]
    return f"(cd {shlex.quote(project.folder)} && {shlex.join(command)})"
