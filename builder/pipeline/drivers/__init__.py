"""Drivers turn a prepared source tree into one unrepaired wheel. Each is the module of its name."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager

from builder.containers.engine.container import Container
from builder.pipeline.project import Project
from builder.pipeline.smoke_plan import SmokePlan, plan_from_recipe
from builder.pipeline.workbench import Workbench
from builder.recipe.model import PinnedRecipe


class Driver(ABC):
    def __init__(self, recipe: PinnedRecipe, project: Project) -> None:
        self.recipe = recipe
        self.project = project

    def has_before_all(self, python: str) -> bool:
        return bool(self.recipe.build.before_all.strip())

    def before_all(self, bench: Workbench, container: Container) -> None:
        bench.run_script(container, "before-all", self.recipe.build.before_all)

    def requirements(self, python: str) -> Sequence[str]:
        return [*self.project.requires, *self.recipe.build.requires]

    @abstractmethod
    def build(self, bench: Workbench) -> AbstractContextManager[Container]:
        """Leave a wheel in $WHEEL_DIR, and yield the container that made it, for repair."""

    def smoke_plan(self, python: str) -> SmokePlan:
        return plan_from_recipe(self.recipe.test)


def driver_for(recipe: PinnedRecipe, project: Project) -> Driver:
    driver: Driver = importlib.import_module(f"{__name__}.{recipe.build.driver}").DRIVER(recipe, project)
    return driver
