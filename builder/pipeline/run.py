"""One invocation: its options, its folder of logs and records, and its engine."""

import os
import platform
import re
import secrets
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from packaging.utils import canonicalize_name

from builder.errors import NotReadyError
from builder.image_kinds import DEBIAN, kind_of
from builder.pipeline.events import EndedJobs, Log, Message, Reporter
from builder.pipeline.housekeeping import housekeeping
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.planted import refuse_planted_files
from builder.recipe.values import bytes_of
from builder.record import Context, Host, Record, TestLevel
from builder.store.entries import Store
from builder.workspace import Accel, Workspace

if TYPE_CHECKING:
    from builder.containers.engine.client import Engine
    from builder.containers.facts import Image
    from builder.containers.spec import ContainerSpec, Shell
    from builder.sources.index.listing import Indexes
    from builder.sources.index.resolve import ResolvedWheel


@dataclass(frozen=True)
class JobNeeds:
    """What one job requires, to build with or to test with."""

    build: PlannedBuild
    python: str
    spec: "ContainerSpec"
    log: Log
    indexes: "Indexes"
    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    under_test: Path | None = None
    """The wheel that the first requirement names, if these are for its tests."""
    optional: Sequence[str] = ()
    """Each is added if that takes no build and causes no conflict."""


class Supplier(Protocol):
    """The pipeline's only way back up to `dispatch/`, which draws the circle."""

    def wheels_for(self, run: "Run", needs: JobNeeds) -> tuple["ResolvedWheel", ...]:
        """Builds what has no riscv64 wheel, so it may take hours."""


class LazyEngine:
    """Opens the engine and prepares each image when first asked. A failure is remembered, not repeated."""

    def __init__(
        self, stack: ExitStack, workspace: Workspace, report: Reporter, consent: Callable[[str], bool]
    ) -> None:
        self._stack = stack
        self._workspace = workspace
        self._report = report
        self._consent = consent
        self._lock = threading.RLock()
        self._engine: Engine | None = None
        self._images: dict[str, Image | NotReadyError] = {}

    def open(self, *images: str) -> "Engine":
        """`images` are about to be used, so the host is checked for what they need."""
        from builder.containers.engine.lifecycle import open_engine

        # Not behind the lock, which is held while an image is prepared: an interrupt cannot wait for that.
        if self._engine:
            return self._engine
        with self._lock:
            if self._engine is None:
                needs_debian = any(kind_of(image).is_built_in for image in images)
                opening = open_engine(
                    self._workspace.cache, self._say, self._consent, debian_image=needs_debian
                )
                self._engine = self._stack.enter_context(opening)
                self._stack.push(self._bound_layers)
            return self._engine

    def image(self, name: str, reference: str) -> "Image":
        from builder.containers.images.prepare import prepare_image

        with self._lock:
            if reference not in self._images:
                try:
                    self._images[reference] = prepare_image(self.open(name), name, reference)
                except NotReadyError as error:
                    self._images[reference] = error
            found = self._images[reference]
        if isinstance(found, NotReadyError):
            raise found
        return found

    def _bound_layers(self, raised: type[BaseException] | None, *_: object) -> None:
        """At the end of the run, unless it is interrupted."""
        from builder.containers.images.bound import bound_layers
        from builder.containers.images.names import reference_of

        if self._engine and (raised is None or issubclass(raised, Exception)):
            settings = self._workspace.settings
            bound_layers(self._engine, bytes_of(settings.layers_size), reference_of(DEBIAN.name, settings))

    def _say(self, text: str) -> None:
        self._report(Message(text))


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    options: Options
    report: Reporter
    engine: LazyEngine
    supplier: Supplier
    ended: EndedJobs
    host: Host
    context: Context
    id: str = field(default_factory=new_run_id)
    executor: str = "local"
    shell_on_failure: "Shell | None" = None
    is_check: bool = False
    """For `test` and `verify`, whose jobs are no part of the history of builds."""
    queued_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def folder(self) -> Path:
        return (self.workspace.state / "checks" if self.is_check else self.workspace.runs) / self.id

    @property
    def store(self) -> Store:
        return Store(self.workspace.cache, self.options.reuses_results, self.options.stores_results)

    @property
    def out(self) -> Path:
        return (self.options.out or self.workspace.wheelhouse).absolute()

    def folder_for(self, record: Record) -> Path:
        """Where this job's wheels go. Those of a trial or of a project's requirement are no release."""
        if self.options.release is not None and self.options.release.isdisjoint(_names_of(record)):
            return self.workspace.requirements
        if record.trial is not None and self.options.out is None:
            return self.out / "trials"
        return self.out

    @property
    def accel(self) -> Accel:
        return self.options.accel or self.workspace.settings.accel

    @property
    def test_level(self) -> TestLevel:
        return self.options.tests or self.workspace.settings.tests

    @property
    def cores(self) -> int:
        return self.options.cores or self.workspace.settings.jobs or len(os.sched_getaffinity(0))


def _names_of(record: Record) -> set[str]:
    """What a request may call this job's package: by its name, or by where its source lies."""
    # A further wheel, of `build.also`, goes with the package whose recipe made it.
    recipe = record.inputs.recipe
    source = recipe.get("source", {})
    return {canonicalize_name(recipe.get("name", record.name)), source.get("path") or source.get("url") or ""}


@contextmanager
def open_run(
    workspace: Workspace,
    options: Options,
    ended: EndedJobs,
    report: Reporter,
    supplier: Supplier,
    consent: Callable[[str], bool],
) -> Iterator[Run]:
    refuse_planted_files(workspace, (options.out or workspace.wheelhouse).absolute())
    workspace.make_state_writable()
    with ExitStack() as stack:
        if not options.is_dry_run:
            stack.enter_context(housekeeping(workspace, report))
        engine = LazyEngine(stack, workspace, report, consent)
        yield Run(
            workspace, options, report, engine, supplier, ended, this_host(), context_of(workspace.root)
        )


def this_host() -> Host:
    model = ""
    with suppress(OSError):
        found = re.search(r"^(?:model name|uarch|CPU part)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
        model = found[1] if found else ""
    return Host(architecture=platform.machine(), model=model, name=platform.node())


def context_of(workspace: Path) -> Context:
    env, commit, author, branch = os.environ, None, None, None
    with suppress(OSError, ValueError):
        command = ["git", "-C", str(workspace), "log", "-1", "--no-show-signature", "--format=%H%n%an%n%D"]
        commit, author, refs = subprocess.run(
            command, capture_output=True, text=True, check=False
        ).stdout.splitlines()
        branch = found[1] if (found := re.match(r"HEAD -> ([^,]+)", refs)) else None
    pull = re.fullmatch(r"refs/pull/(\d+)/\w+", env.get("GITHUB_REF", ""))
    run = [env.get(name) for name in ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")]
    return Context(
        branch=env.get("GITHUB_HEAD_REF") or env.get("GITHUB_REF_NAME") or branch,
        commit=commit or env.get("GITHUB_SHA"),
        author=author,
        pull_request=int(pull[1]) if pull else None,
        url="{}/{}/actions/runs/{}".format(*run) if all(run) else None,
    )
