"""Runs the recipe's own commands: the way out for any other kind of build."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from builder.containers.engine.container import Container
from builder.pipeline.drivers import Driver
from builder.pipeline.environment import BuildEnvironment


class Script(Driver):
    def requirements(self, python: str) -> Sequence[str]:
        own = self.project.requires if self.project.is_python_project else ()
        frontend = ["build"] if "-m build" in self.recipe.build.run else []
        return [*own, *frontend, *self.recipe.build.requires]

    @contextmanager
    def build(self, environment: BuildEnvironment) -> Iterator[tuple[BuildEnvironment, Container]]:
        with environment.container() as container:
            self.before_each(environment, container)
            environment.run_script(container, "build", self.recipe.build.run)
            yield environment, container


DRIVER = Script
