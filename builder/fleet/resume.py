"""Results that workers sent back, kept in the coordinator's cache: no later run asks for them again."""

import json
from contextlib import suppress
from pathlib import Path

from builder.cache import key_of
from builder.disk import write_atomically
from builder.errors import RvwheelsError
from builder.pipeline import results
from builder.pipeline.build import reuse_results
from builder.pipeline.events import JobResult
from builder.pipeline.journal import Journal
from builder.pipeline.plan import Build
from builder.pipeline.run import Run
from builder.record import Record
from builder.sources.tree import fetch_sources


def ticket_of(run: Run, build: Build) -> str:
    return f"{build.label} {build.reference} {run.accel}"


def _note(cache: Path, ticket: str) -> Path:
    return cache / "results" / "fleet" / key_of(ticket)


def _platforms(cache: Path, ticket: str) -> list[results.Platform]:
    """A result's key holds what only a machine can tell, and each worker may tell otherwise."""
    with suppress(OSError, ValueError, TypeError):
        return [results.Platform(**each) for each in json.loads(_note(cache, ticket).read_bytes())]
    return []


def remember(cache: Path, ticket: str, wheel: Path, record: Record) -> None:
    if not (record.image and record.acceleration and record.inputs.key.isalnum()):
        return
    results.store_result(cache, wheel, record)
    platform = results.Platform(record.image.digest, f"{record.acceleration.used} {record.acceleration.twin}")
    newest_first = dict.fromkeys([platform, *_platforms(cache, ticket)])
    write_atomically(_note(cache, ticket), json.dumps([vars(each) for each in newest_first]))


def finished_jobs(run: Run, build: Build) -> list[JobResult]:
    """Deliver what an earlier run has received for the same inputs."""
    platforms = _platforms(run.workspace.cache, ticket_of(run, build))
    if not platforms or run.options.force or run.options.no_cache:
        return []
    try:
        inputs = results.inputs_of(run, build, fetch_sources(build.recipe, run.workspace, run.options.trial))
    except RvwheelsError:
        return []  # a worker may reach what this machine cannot, and otherwise reports it
    found: list[JobResult] = []
    for job in build.jobs:
        for platform in platforms:
            if any(job.python in result.pythons for result in found):
                break
            if results.find_result(run, build, results.result_key(run, inputs, platform, job)):
                journal = Journal(run, build, job)
                reuse_results(run, build, [journal], inputs, platform)
                if journal.result is None:
                    journal.close(journal.ended("skipped", reason="its result has just left the cache"))
                else:
                    found.append(journal.result)
    return found
