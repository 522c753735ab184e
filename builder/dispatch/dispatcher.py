"""Opening a run whose jobs get their requirements from `dispatch/`. Every command that builds starts here."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from builder.dispatch.requirements.in_flight import InFlight
from builder.pipeline.events import EndedJobs, Reporter
from builder.pipeline.plan import Options
from builder.pipeline.run import JobNeeds, Run, open_run
from builder.workspace import Workspace

if TYPE_CHECKING:
    from builder.sources.index.resolve import ResolvedWheel


@dataclass(frozen=True)
class Dispatcher:
    """The `Supplier` of one run."""

    ended: EndedJobs
    in_flight: InFlight

    def wheels_for(self, run: Run, needs: JobNeeds) -> tuple["ResolvedWheel", ...]:
        # Imported late: a run that is answered from the store resolves nothing.
        from builder.dispatch.requirements.of_a_job import wheels_for_job

        # A requirement is a job of the run, also when only one of porting's attempts needs it.
        return wheels_for_job(replace(run, ended=self.ended), needs, self.in_flight)


def open_dispatch(
    workspace: Workspace, options: Options, report: Reporter, consent: Callable[[str], bool] = lambda _: False
) -> AbstractContextManager[Run]:
    """`consent` is asked before anything is installed on the host."""
    ended = EndedJobs(report)
    return open_run(workspace, options, ended, report, Dispatcher(ended, InFlight()), consent)
