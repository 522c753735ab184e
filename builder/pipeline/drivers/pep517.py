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
        may_be_generated = self.recipe.build.before_all or self.recipe.build.before_each
        if not self.project.is_python_project and not may_be_generated:
            raise FailedError("the source has neither pyproject.toml nor setup.py", 'set "source.subdir"')
        with environment.container() as container:
            environment = self.before_each(environment, container)
            call_backend(environment, container, "build", self.config_settings(environment.python))
            yield environment, container


def call_backend(
    environment: BuildEnvironment, container: Container, action: str, config_settings: object
) -> None:
    """A backend that needs further requirements ends. It gets them, and is then started again."""
    command = backend_command(environment, action, config_settings)
    environment.run(container, "build", command)
    if environment.has_open_question:
        environment.answer()
        environment.run(container, "build", [*command, "answered"])


def backend_command(environment: BuildEnvironment, action: str, config_settings: object) -> list[str]:
    """`action` is `build`, `metadata`, or `ask` to get only the further requirements installed."""
    script = f"{GUEST.target}/building/backend.py"
    command = [*environment.choose_interpreter(), script, action, f"{INBOX}/backend.json"]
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
