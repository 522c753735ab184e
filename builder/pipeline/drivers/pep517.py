"""Calls the project's build backend directly: no pip, and no environment set up under emulation."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from builder.containers.engine.container import GUEST, Container
from builder.containers.job_folder import INBOX
from builder.errors import FailedError
from builder.pipeline.drivers import Driver
from builder.pipeline.workbench import Workbench


class Pep517(Driver):
    @contextmanager
    def build(self, bench: Workbench) -> Iterator[Container]:
        if not self.project.is_python_project and not (
            self.recipe.build.before_all or self.recipe.build.before_each
        ):
            raise FailedError("the source has neither pyproject.toml nor setup.py", 'set "source.subdir"')
        with bench.container() as container:
            bench.run_script(container, "before-each", self.recipe.build.before_each)
            bench.run(container, "build", backend_command(bench, "build", self.recipe.build.config_settings))
            yield container


def backend_command(bench: Workbench, action: str, config_settings: object) -> list[str]:
    """`action` is `build`, or `ask` to get only the dynamic requirements installed."""
    command = [*bench.interpreter, f"{GUEST.target}/backend.py", action, f"{INBOX}/backend.json"]
    request = {
        "command": command,
        "backend": bench.project.backend,
        "backend_path": bench.project.backend_path,
        "config_settings": config_settings,
        "requires": bench.requirements,
    }
    (bench.folder.inbox / "backend.json").write_text(json.dumps(request))
    return command


DRIVER = Pep517
