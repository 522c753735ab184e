"""What a project says that its tests need, in any of the usual places."""

import re
import sys
from collections.abc import Iterable, Iterator
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from builder.errors import FailedError
from builder.pipeline.drivers.project_settings.installs import Installs
from builder.pipeline.environment.project import Project
from builder.pipeline.suite.finding import Suite, start_of
from builder.sources.index.target import TargetPython
from builder.wheel.metadata import Headers, requires_dist

_FOR_TESTS = re.compile(r"(?i)(?<![a-z])test(s|ing)?(?![a-z])")
_IMPORT = re.compile(rb"(?m)^(?:from|import) ([A-Za-z]\w*)")
_ANY_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from|import) ([A-Za-z]\w*)")
_REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt", "test*/*requirements*.txt")
_NO_USE_HERE = re.compile(
    r"(pytest-)?(black|flake8.*|isort|mypy.*|pylint|pyright|ruff|codspeed|memray|sugar|rerunfailures)"
    r"|types-.*|.*-stubs|tox.*|nox|sphinx.*|twine|pre-commit|codecov|coveralls|cibuildwheel"
)
"""They check the source, or change how tests are run and reported."""


def requirements_of(suite: Suite, project: Project, metadata: bytes, target: TargetPython) -> list[str]:
    """All of a list that is for tests. Of any other list, pytest's plug-ins and what the tests import."""
    imported = set(map(canonicalize_name, imported_by(suite, project, _ANY_IMPORT)))
    lists = [
        ("tests", suite.own.requires),
        *_extras(metadata, suite.own.extras, target),
        *_dependency_groups(project),
        *_files(project),
        ("tests", _of_tox(project)),
    ]
    found: dict[str, str] = {}
    for label, texts in lists:
        for item in _parsed(texts):
            name = canonicalize_name(item.name)
            is_imported = name in imported or name.removeprefix("py") in imported
            is_for_tests = _FOR_TESTS.search(label) or name.startswith("pytest-")
            if (is_imported or (is_for_tests and not _NO_USE_HERE.fullmatch(name))) and target.needs(item):
                found.setdefault(name, _unpinned(item))
    return list(found.values())


def imported_by(suite: Suite, project: Project, statement: re.Pattern[bytes] = _IMPORT) -> set[str]:
    """The modules that neither Python nor the source has. By default, those that a file cannot do without."""
    root = project.root / project.subdir
    folders = {folder for file in suite.files for folder in file.parents}
    names: set[str] = set()
    for file in (*suite.files, *(folder / "conftest.py" for folder in folders)):
        if (root / file).is_file() and not (root / file).is_symlink():
            names.update(map(bytes.decode, statement.findall(start_of(root / file))))
    for folder in (*folders, PurePosixPath("src")):
        names -= {path.name.partition(".")[0] for path in (root / folder).glob("*")}
    return names - sys.stdlib_module_names


def _parsed(texts: Iterable[str]) -> Iterator[Requirement]:
    """An address would let a project choose where the host downloads from."""
    for text in texts:
        with suppress(InvalidRequirement):
            if not (item := Requirement(text)).url:
                yield item


def _unpinned(item: Requirement) -> str:
    """A pin is of the day when the project's own CI last ran, and often has no release for this Python."""
    if any(each.operator == "==" for each in item.specifier):
        item.specifier = SpecifierSet()
    return str(item)


def _extras(
    metadata: bytes, for_tests: Iterable[str], target: TargetPython
) -> Iterator[tuple[str, list[str]]]:
    for extra in Headers.parse(metadata).values("Provides-Extra"):
        texts = []
        for item in _parsed(requires_dist(metadata)):
            if target.needs(item, extra) and not target.needs(item):
                item.marker = None
                texts.append(str(item))
        yield "tests" if extra in for_tests else extra, texts


def _dependency_groups(project: Project) -> Iterator[tuple[str, list[str]]]:
    groups = project.document.get("dependency-groups")
    for name, entries in groups.items() if isinstance(groups, dict) else ():
        if isinstance(entries, list):
            yield name, [entry for entry in entries if isinstance(entry, str)]


def _files(project: Project) -> Iterator[tuple[str, list[str]]]:
    root = project.root / project.subdir
    for pattern in _REQUIREMENTS_FILES:
        for path in sorted(root.glob(pattern)):
            name = str(path.relative_to(root))
            with suppress(FailedError):
                yield (
                    name,
                    Installs(project).add_pip_arguments(["-r", f"{project.folder}/{name}"]).requirements,
                )


def _of_tox(project: Project) -> list[str]:
    parser = ConfigParser(interpolation=None, strict=False)
    with suppress(ConfigError, FailedError):
        parser.read_string((project.read("tox.ini") or b"").decode("utf-8-sig", errors="replace"))
    return parser.get("testenv", "deps", fallback="").splitlines()
