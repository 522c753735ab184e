"""A project's settings that would change its wheel, and that rvwheels cannot follow. They stop the build."""

import os
import re
from collections.abc import Iterator

from builder.pipeline.drivers.project_settings.reader import NAMES, ProjectSettings, SettingsReader
from builder.pipeline.drivers.project_settings.repair_command import read_repair_command
from builder.pipeline.plan import PlannedBuild
from builder.sources.index.settings import configured_indexes

Obstacle = tuple[str, str]
"""What cannot be followed, and what to do about it."""

_OVERRIDE = 'set {} for riscv64 alone, in an override with select = "*riscv64"'
# Matches GITHUB_TOKEN, CI and SCCACHE_BUCKET, but not CFLAGS or SETUPTOOLS_SCM_PRETEND_VERSION.
_NOT_FOR_THE_WHEEL = re.compile(
    r"(?i).*(TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY|_PROXY|CCACHE|COLOR).*|CI|TERM|TF_BUILD"
    r"|(GITHUB|ACTIONS|RUNNER|CIRCLE|TRAVIS|CI)_\w+|CIRCLECI|TRAVIS"
)
_MAIN_INDEXES = ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL")


def obstacles(reader: SettingsReader, build: PlannedBuild) -> Iterator[Obstacle]:
    first = reader.settings(build.pythons[0])
    for python in build.pythons:
        settings = reader.settings(python)
        if settings.before_all != first.before_all:
            problem = f"before-all differs between {build.pythons[0]} and {python}, and runs only once"
            yield problem, "build them in separate runs, with --python"
        for argument in settings.unknown_frontend_arguments:
            yield f"`{argument}` in build-frontend: the backend is called directly", _OVERRIDE.format("it")
        for command in read_repair_command(settings.repair_command).unknown:
            problem = f"`{command}` in repair-wheel-command: rvwheels runs only its own auditwheel"
            yield problem, _OVERRIDE.format("repair-wheel-command")
        yield from _passed_variables(reader, python, settings, build)
        yield from _indexes(settings)


def _passed_variables(
    reader: SettingsReader, python: str, settings: ProjectSettings, build: PlannedBuild
) -> Iterator[Obstacle]:
    for name in reader.option("environment-pass", python, NAMES).split():
        is_given = name in settings.variables or name in build.recipe.env
        if os.environ.get(name) and not is_given and not _NOT_FOR_THE_WHEEL.fullmatch(name):
            yield (
                f"{name} is set and named in environment-pass, but no container gets the host's variables",
                f"give {name} in CIBW_ENVIRONMENT or in `env` of [tool.rvwheels], or unset it",
            )


def _indexes(settings: ProjectSettings) -> Iterator[Obstacle]:
    """The host resolves the requirements, and would take a public package in place of a private one."""
    for name in _MAIN_INDEXES:
        if value := settings.variables.get(name):
            indexes = configured_indexes()
            known = {url.rstrip("/") for url in (*indexes.urls, *indexes.ranked)}
            if not known.issuperset(url.rstrip("/") for url in value.split()):
                yield f"{name} in environment: the host resolves the requirements", f"set {name} there too"
