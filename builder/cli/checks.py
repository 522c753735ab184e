"""Showing the jobs of `test` and `verify`, which deliver nothing."""

from builder.pipeline.events import Event, JobResult, Reporter


def check_reporter(progress: Reporter) -> tuple[Reporter, list[JobResult]]:
    """Steps and failures are shown as in a build; the command itself says what passed."""
    ended: list[JobResult] = []

    def report(event: Event) -> None:
        if isinstance(event, JobResult):
            ended.append(event)
        if not isinstance(event, JobResult) or event.exit_code:
            progress(event)

    return report, ended
