"""Merging a project's settings with its recipe, for both drivers that follow them."""

from collections.abc import Callable, Mapping

from builder.containers.engine.container import Container
from builder.containers.job_folder import JOB
from builder.pipeline.drivers.project_settings.reader import ProjectSettings, exported
from builder.pipeline.environment import BuildEnvironment
from builder.recipe.model import PinnedRecipe

_SET_BY_THE_SHELL = {"_", "SHLVL", "OLDPWD", "HOSTNAME"}


def config_settings_of(
    recipe: PinnedRecipe, settings: ProjectSettings, filled: Callable[[str], str]
) -> dict[str, list[str]]:
    """The project's `config-settings` and the recipe's. The recipe wins a conflict."""
    merged = {}
    for key, values in settings.config_settings.items():
        merged[key] = list(map(filled, values))
    for key, value in recipe.build.config_settings.items():
        merged[key] = [value] if isinstance(value, str) else list(value)
    return merged


def for_a_backend(config_settings: Mapping[str, list[str]]) -> dict[str, str | list[str]]:
    """As pip and build pass them: a key that is given once has a text, not a list."""
    return {key: values[0] if len(values) == 1 else values for key, values in config_settings.items()}


def with_project_variables(
    environment: BuildEnvironment, container: Container, settings: ProjectSettings, start: str = ""
) -> BuildEnvironment:
    """The project's `environment` may hold `$(…)`, so the container's shell evaluates it."""
    if not settings.environment.strip():
        return environment
    script = f"{start}\n{exported(settings.environment)}\nenv -0 >{JOB}/environment"
    environment.run(container, "the project's environment", ["bash", "-c", script], environment.base_env)
    variables = {}
    for assignment in environment.folder.read("environment").decode(errors="replace").split("\0"):
        name, _, value = assignment.partition("=")
        if name.isidentifier() and name not in _SET_BY_THE_SHELL:
            variables[name] = value
    return environment.with_variables(variables)
