"""A project's own settings for cibuildwheel, with `CIBW_*` variables on top. They are read, never evaluated.

cibuildwheel has no public way to read its options, and a reader of our own would differ on overrides. So this
imports its internals. pyproject.toml bounds it to the release tested, and a missing name fails the import.
"""

import argparse
import copy
import difflib
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cibuildwheel.environment import EnvironmentParseError, parse_environment, split_env_items
from cibuildwheel.errors import FatalError
from cibuildwheel.frontend import BuildFrontendConfig
from cibuildwheel.options import (
    CONFIG_FILE_NAMES,
    EnvironmentFormat,
    ListFormat,
    OptionFormat,
    OptionsReader,
    ShlexTableFormat,
)
from cibuildwheel.projectfiles import resolve_dependency_groups
from cibuildwheel.selector import selector_matches
from cibuildwheel.typing import PLATFORMS

from builder.disk import parse_toml
from builder.errors import FailedError
from builder.pipeline.environment.project import Project

COMMANDS = ListFormat(sep=" && ")
NAMES = ListFormat(sep=" ")
STRUCTURE = {"select", "inherit", "overrides", *PLATFORMS}
"""The keys that are no options."""

_WORDS = ListFormat(sep=" ", quote=shlex.quote)
_MISSPELT = 0.85
_NOT_IN_THE_WHEEL = (
    *("-n", "--no-isolation", "--no-build-isolation", "-x", "--skip-dependency-check", "--no-deps"),
    *("-v", "--verbose", "-q", "--quiet", "-w", "--wheel", "--no-cache-dir", "--no-cache", "--no-clean"),
    *("--check-build-dependencies", "--use-pep517", "--prefer-binary", "--disable-pip-version-check"),
)
"""Arguments of pip, build and uv that give the same wheel as a direct call of the backend."""


@dataclass(frozen=True)
class ProjectSettings:
    before_all: str
    before_build: str
    environment: str
    """Shell assignments, which may hold `$(…)`: only a container's shell may see them."""
    config_settings: dict[str, list[str]]
    frontend: str
    frontend_arguments: tuple[str, ...]
    repair_command: str
    test_command: str
    before_test: str
    test_environment: str
    test_requires: tuple[str, ...]
    """Arguments for pip, so `-r FILE` may be among them."""
    test_extras: tuple[str, ...]
    test_sources: tuple[str, ...]

    @property
    def variables(self) -> dict[str, str]:
        """Those of `environment`, with nothing evaluated."""
        pairs = (item.partition("=") for item in split_env_items(self.environment))
        return {name: " ".join(shlex.split(value)) for name, _, value in pairs}

    @property
    def backend_settings(self) -> dict[str, list[str]]:
        """`config-settings`, and those among the frontend's arguments."""
        found = {key: list(values) for key, values in self.config_settings.items()}
        for setting in self._frontend_options()[0].settings:
            key, _, value = setting.partition("=")
            found.setdefault(key, []).append(value)
        return found

    @property
    def unknown_frontend_arguments(self) -> list[str]:
        return self._frontend_options()[1]

    def _frontend_options(self) -> tuple[argparse.Namespace, list[str]]:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("-C", "--config-setting", "--config-settings", dest="settings", action="append")
        parser.add_argument("--installer")
        parser.add_argument(*_NOT_IN_THE_WHEEL, action="count")
        empty = argparse.Namespace(settings=[])
        try:
            return parser.parse_known_args(self.frontend_arguments, empty)
        except argparse.ArgumentError:
            return empty, list(self.frontend_arguments)


class SettingsReader(OptionsReader):
    """cibuildwheel's reader, except that it passes over the options of its other releases."""

    def __init__(self, project: Project, variables: Mapping[str, str]) -> None:
        self.project = project
        self.file = next((name for name in CONFIG_FILE_NAMES if project.read(name)), "pyproject.toml")
        with self._reporting():
            document = parse_toml(project.read(self.file) or b"")
            self.table: dict[str, Any] = document.get("tool", {}).get("cibuildwheel", {})
            super().__init__(Path(self.file), platform="linux", env=variables)

    def _load_file(self, filename: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        if filename != Path(self.file):
            return super()._load_file(filename)  # its defaults
        table = copy.deepcopy(self.table)
        for part in (table, table.get("linux", {}), *table.get("overrides", ())):
            for name in set(part.keys()) - STRUCTURE - set(self.default_options):
                # One that looks misspelt stays, for cibuildwheel to refuse with a suggestion.
                near = difflib.get_close_matches(name, self.default_options, 1, _MISSPELT)
                if name.endswith("-image") or not near:
                    del part[name]
        return table, table.get("linux", {})

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (
            FatalError,
            EnvironmentParseError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            AssertionError,  # its check of a value's type
            NotImplementedError,  # its shell parser's
        ) as error:
            cause = f"not shell assignments: {error}" if isinstance(error, EnvironmentParseError) else error
            where = f"[tool.cibuildwheel] in the project's {self.file}"
            where += ", or a CIBW_* variable," if getattr(self, "env", None) else ""
            problem = f"{where} cannot be read: {str(cause) or 'a value is of the wrong type'}"
            raise FailedError(problem, "correct it with a patch, or use the pep517 driver") from error

    def option(self, name: str, python: str | None, form: OptionFormat | None = None) -> str:
        """With the overrides for `python`, or with none."""
        has_linux_variable = name not in ("build", "skip", "test-skip", "build-frontend")
        with self._reporting(), self.identifier(python and identifier_of(python)):
            return self.get(name, env_plat=has_linux_variable, option_format=form)

    def settings(self, python: str) -> ProjectSettings:
        def get(name: str, form: OptionFormat) -> str:
            return self.option(name, python, form)

        with self._reporting():
            config_settings: dict[str, list[str]] = {}
            pairs = ShlexTableFormat(sep=" ", pair_sep="=", default_value="")
            for setting in shlex.split(get("config-settings", pairs)):
                key, _, value = setting.partition("=")
                config_settings.setdefault(key, []).append(value)
            chosen = get("build-frontend", ShlexTableFormat(sep="; ", pair_sep=":", allow_merge=False))
            frontend = BuildFrontendConfig.from_config_string(
                "build" if chosen in ("", "default") else chosen
            )
            skipped = selector_matches(get("test-skip", NAMES), identifier_of(python))
            grouped = resolve_dependency_groups(self.project.document, *get("test-groups", NAMES).split())
            variables = [get(name, EnvironmentFormat()) for name in ("environment", "test-environment")]
            for text in variables:
                parse_environment(text)
            return ProjectSettings(
                before_all=get("before-all", COMMANDS),
                before_build=get("before-build", COMMANDS),
                environment=variables[0],
                config_settings=config_settings,
                frontend=frontend.name,
                frontend_arguments=tuple(frontend.args),
                repair_command=get("repair-wheel-command", COMMANDS),
                test_command="" if skipped else get("test-command", COMMANDS),
                before_test=get("before-test", COMMANDS),
                test_environment=variables[1],
                test_requires=(*shlex.split(get("test-requires", _WORDS)), *grouped),
                test_extras=tuple(get("test-extras", ListFormat(sep=",")).replace(",", " ").split()),
                test_sources=tuple(shlex.split(get("test-sources", _WORDS))),
            )


def identifier_of(python: str) -> str:
    return f"{python}-manylinux_riscv64"


def exported(assignments: str, overruled: Mapping[str, str] | None = None) -> str:
    """Shell code that sets the variables of `environment` or `test-environment`."""
    items = (item for item in split_env_items(assignments) if item.partition("=")[0] not in (overruled or ()))
    return "\n".join(["set -a", *items, "set +a"])
