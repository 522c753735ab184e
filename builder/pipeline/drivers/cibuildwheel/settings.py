"""The parts of a project's own `[tool.cibuildwheel]` that are taken over. They are read, never evaluated.

cibuildwheel has no public way to read its options, and a reader of our own would differ on overrides. So this
imports its internals. pyproject.toml bounds it to the release tested, and a missing name fails the import.
"""

import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cibuildwheel.errors import FatalError
from cibuildwheel.frontend import BuildFrontendConfig
from cibuildwheel.options import EnvironmentFormat, ListFormat, OptionsReader, ShlexTableFormat
from cibuildwheel.projectfiles import resolve_dependency_groups
from cibuildwheel.selector import selector_matches

from builder.errors import FailedError
from builder.pipeline.environment.project import Project

_COMMANDS = ListFormat(sep=" && ")
_WORDS = ListFormat(sep=" ", quote=shlex.quote)


@dataclass(frozen=True)
class ProjectSettings:
    before_all: str
    before_build: str
    environment: str
    """Shell assignments, which may hold `$(…)`: only a container's shell may see them."""
    config_settings: dict[str, list[str]]
    frontend: str
    frontend_arguments: tuple[str, ...]
    test_command: str
    before_test: str
    test_environment: str
    test_requires: tuple[str, ...]
    test_extras: tuple[str, ...]
    test_sources: tuple[str, ...]


def identifier_of(python: str) -> str:
    return f"{python}-manylinux_riscv64"


def read_settings(project: Project, python: str) -> ProjectSettings:
    try:
        with TemporaryDirectory() as folder:
            file = Path(folder, "pyproject.toml")
            file.write_bytes(project.pyproject.removeprefix(b"\xef\xbb\xbf"))
            reader = OptionsReader(file, platform="linux", env={})
            with reader.identifier(identifier_of(python)):
                return _settings(reader, project, python)
    except (FatalError, ValueError, LookupError, TypeError) as error:
        problem = f"the project's [tool.cibuildwheel] cannot be read: {error}"
        raise FailedError(problem, "correct it with a patch, or use the pep517 driver") from error


def _settings(reader: OptionsReader, project: Project, python: str) -> ProjectSettings:
    config_settings: dict[str, list[str]] = {}
    for setting in shlex.split(
        reader.get("config-settings", option_format=ShlexTableFormat(sep=" ", pair_sep="="))
    ):
        key, _, value = setting.partition("=")
        config_settings.setdefault(key, []).append(value)
    table = ShlexTableFormat(sep="; ", pair_sep=":", allow_merge=False)
    chosen = reader.get("build-frontend", env_plat=False, option_format=table)
    frontend = BuildFrontendConfig.from_config_string("build" if chosen in ("", "default") else chosen)
    skipped = selector_matches(
        reader.get("test-skip", env_plat=False, option_format=ListFormat(sep=" ")), identifier_of(python)
    )
    groups = reader.get("test-groups", option_format=ListFormat(sep=" ")).split()
    grouped = resolve_dependency_groups(tomllib.loads(project.pyproject.decode("utf-8-sig")), *groups)
    extras = reader.get("test-extras", option_format=ListFormat(sep=","))
    return ProjectSettings(
        before_all=reader.get("before-all", option_format=_COMMANDS),
        before_build=reader.get("before-build", option_format=_COMMANDS),
        environment=reader.get("environment", option_format=EnvironmentFormat()),
        config_settings=config_settings,
        frontend=frontend.name,
        frontend_arguments=tuple(frontend.args),
        test_command="" if skipped else reader.get("test-command", option_format=_COMMANDS),
        before_test=reader.get("before-test", option_format=_COMMANDS),
        test_environment=reader.get("test-environment", option_format=EnvironmentFormat()),
        test_requires=(*shlex.split(reader.get("test-requires", option_format=_WORDS)), *grouped),
        test_extras=tuple(extras.replace(",", " ").split()),
        test_sources=tuple(shlex.split(reader.get("test-sources", option_format=_WORDS))),
    )
