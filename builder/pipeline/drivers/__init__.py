"""Drivers turn a prepared source tree into one unrepaired wheel. Each is the module of its name."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from builder.containers.engine.container import Container
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.environment.project import Project
from builder.recipe.model import PinnedRecipe, Tests


@dataclass(frozen=True)
class TestPlan:
    """What to test a wheel with."""

    imports: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    script: str = ""
    prelude: str = ""
    """The start of `script`, which only sets up its environment."""
    needs_source_tree: bool = False
    """The script names the untouched source tree, as a project's cibuildwheel test command may."""
    workdir: str = "."
    """A further folder of that tree in which `sources` are sought."""
    runs_suite: bool = False


def plan_from_recipe(test: Tests) -> TestPlan:
    return TestPlan(
        test.imports, test.requires, (), test.sources, test.env, test.network, test.run, runs_suite=test.suite
    )


@dataclass(frozen=True)
class Driver(ABC):
    recipe: PinnedRecipe
    project: Project

    def has_before_all(self, python: str) -> bool:
        return bool(self.recipe.build.before_all.strip())

    def before_all_requirements(self, python: str) -> Sequence[str]:
        return self.recipe.build.requires

    def before_all(self, environment: BuildEnvironment, container: Container) -> None:
        environment.run_script(container, "before-all", self.recipe.build.before_all)

    def requirements(self, python: str) -> Sequence[str]:
        return [*self.project.requires, *self.recipe.build.requires]

    def constraints(self, python: str) -> Sequence[str]:
        """Limits on the versions of build requirements, which ask for no package themselves."""
        return ()

    def before_each(self, environment: BuildEnvironment, container: Container) -> BuildEnvironment:
        """Returns the environment to build in."""
        environment.run_script(container, "before-each", self.recipe.build.before_each)
        return environment

    def with_own_variables(self, environment: BuildEnvironment, container: Container) -> BuildEnvironment:
        """The environment that `before_each` would return, without running any script."""
        return environment

    def config_settings(self, python: str) -> object:
        return self.recipe.build.config_settings

    @abstractmethod
    def build(
        self, environment: BuildEnvironment
    ) -> AbstractContextManager[tuple[BuildEnvironment, Container]]:
        """Leave a wheel in $WHEEL_DIR. Yield the environment as it was used and the container, for repair."""

    def test_plan(self, python: str) -> TestPlan:
        return plan_from_recipe(self.recipe.test)


def driver_for(recipe: PinnedRecipe, project: Project) -> Driver:
    module = importlib.import_module(f"{__name__}.{recipe.build.driver.replace('-', '_')}")
    driver: Driver = module.DRIVER(recipe, replace(project, workdir=recipe.source.workdir or "."))
    return driver
