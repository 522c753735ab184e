"""One invocation: its options, its folder of logs and records, and the machine, opened only when needed."""

import functools
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from builder.errors import NotReadyError
from builder.pipeline.events import Message, Reporter
from builder.pipeline.plan import Options
from builder.pipeline.provenance import context_of, this_host
from builder.record import Context, Host
from builder.workspace import Accel, Workspace

if TYPE_CHECKING:
    from builder.containers.engine.container import Container
    from builder.containers.engine.session import Session
    from builder.containers.facts import Image

Shell = Callable[["Container", dict[str, str], str], object]
"""Opens an interactive shell in a container, with these variables and in this folder."""


class Machine:
    """The engine and the images of a run. Each is prepared once; a failure is remembered, not repeated."""

    def __init__(
        self, stack: ExitStack, cache: Path, report: Reporter, consent: Callable[[str], bool]
    ) -> None:
        self._stack = stack
        self._cache = cache
        self._report = report
        self._consent = consent
        self._lock = threading.RLock()
        self._session: Session | None = None
        self._images: dict[str, Image | NotReadyError] = {}

    def session(self, debian_image: bool = False) -> "Session":
        from builder.containers.engine.session import open_session

        with self._lock:
            if self._session is None:
                opening = open_session(self._cache, self._say, self._consent, debian_image=debian_image)
                self._session = self._stack.enter_context(opening)
            return self._session

    def image(self, name: str, reference: str) -> "Image":
        from builder.containers.images.prepare import prepare_image

        with self._lock:
            if reference not in self._images:
                try:
                    self._images[reference] = prepare_image(self.session(name == "debian"), name, reference)
                except NotReadyError as error:
                    self._images[reference] = error
            found = self._images[reference]
        if isinstance(found, NotReadyError):
            raise found
        return found

    def _say(self, text: str) -> None:
        self._report(Message(text))


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    options: Options
    report: Reporter
    machine: Machine
    id: str = field(default_factory=new_run_id)
    executor: str = "local"
    shell_on_failure: Shell | None = None
    is_check: bool = False
    """For `test` and `verify`, whose jobs are no part of the history of builds."""
    queued_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def folder(self) -> Path:
        return (self.workspace.state / "checks" if self.is_check else self.workspace.runs) / self.id

    @property
    def out(self) -> Path:
        return (self.options.out or self.workspace.wheelhouse).absolute()

    @property
    def accel(self) -> Accel:
        return self.options.accel or self.workspace.settings.accel

    @property
    def cores(self) -> int:
        return self.options.cores or self.workspace.settings.jobs or len(os.sched_getaffinity(0))

    @functools.cached_property
    def host(self) -> Host:
        return this_host()

    @functools.cached_property
    def context(self) -> Context:
        return context_of(self.workspace.root)


@contextmanager
def open_run(
    workspace: Workspace, options: Options, report: Reporter, consent: Callable[[str], bool] = lambda _: False
) -> Iterator[Run]:
    with ExitStack() as stack:
        yield Run(workspace, options, report, Machine(stack, workspace.cache, report, consent))
