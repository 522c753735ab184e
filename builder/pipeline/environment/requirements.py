"""Asking for the wheels of a job's requirements. `dispatch/` finds them, and builds the missing ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.containers.spec import ContainerSpec
from builder.pipeline.events import Log
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import JobNeeds, Run
from builder.sources.index.listing import Indexes
from builder.sources.index.resolve import ResolvedWheel
from builder.sources.index.settings import configured_indexes


@dataclass(frozen=True)
class WheelFinder:
    run: Run
    build: PlannedBuild
    spec: ContainerSpec
    log: Log
    constraints: Sequence[str] = ()
    """The project's own, for its build requirements."""

    @property
    def indexes(self) -> Indexes:
        settings = self.run.workspace.settings
        return configured_indexes((*self.build.recipe.extra_indexes, *settings.extra_indexes))

    def wheels_for(
        self,
        requirements: Sequence[str],
        python: str,
        under_test: Path | None = None,
        optional: Sequence[str] = (),
    ) -> tuple[ResolvedWheel, ...]:
        """To build with. Or to test a wheel with, and then the first requirement names that wheel."""
        needs = JobNeeds(
            build=self.build,
            python=python,
            spec=self.spec,
            log=self.log,
            indexes=self.indexes,
            requirements=requirements,
            constraints=self.constraints,
            under_test=under_test,
            optional=optional,
        )
        return self.run.supplier.wheels_for(self.run, needs)
