"""Calls the project's build backend directly: no pip, and no environment set up under emulation."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from builder.containers.engine.container import GUEST, Container
from builder.containers.job_folder import INBOX
from builder.errors import FailedError
from builder.pipeline.drivers import Driver
from builder.pipeline.environment import BuildEnvironment


class Pep517(Driver):
    @contextmanager
    def build(self, environment: BuildEnvironment) -> Iterator[tuple[BuildEnvironment, Container]]:
        if not self.project.is_python_project and not (
            self.recipe.build.before_all or self.recipe.build.before_each
        ):
            raise FailedError("the source has neither pyproject.toml nor setup.py", 'set "source.subdir"')
        with environment.container() as container:
            environment = self.before_each(environment, container)
            settings = self.config_settings(environment.python)
            environment.run(container, "build", backend_command(environment, "build", settings))
            yield environment, container


def backend_command(
    environment: BuildEnvironment, action: str, config_settings: object, script: str = "backend.py"
) -> list[str]:
    """`action` is `build`, or `ask` to get only the dynamic requirements installed."""
    command = [
        *environment.choose_interpreter(),
        f"{GUEST.target}/{script}",
        action,
        f"{INBOX}/backend.json",
    ]
    request = {
        "command": command,
        "backend": environment.project.backend,
        "backend_path": environment.project.backend_path,
        "config_settings": config_settings,
        "requires": environment.requirements,
        "parallel": environment.recipe.build.parallel,
    }
    (environment.folder.inbox / "backend.json").write_text(json.dumps(request))
    return command


DRIVER = Pep517
