"""Keeping the cache and old runs' logs within their sizes, at the end of every run."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from builder.cache import live_run
from builder.disk import listed
from builder.pipeline.events import Message, Reporter
from builder.recipe.values import bytes_of
from builder.store.pruning import KnownSizes, bound_cache, in_use_since
from builder.workspace import Workspace

_FOLDERS_OF_RUNS = ("runs", "checks", "bisect/runs")


@contextmanager
def housekeeping(workspace: Workspace, report: Reporter) -> Iterator[None]:
    """Protect what the run uses, and prune when it ends, unless it is interrupted."""
    with live_run(workspace.cache) as own_run:
        try:
            yield
        except Exception:
            _tidy(workspace, own_run, report)
            raise
        _tidy(workspace, own_run, report)


def _tidy(workspace: Workspace, own_run: Path, report: Reporter) -> None:
    settings, cache_limit = workspace.settings, bytes_of(workspace.settings.cache_size)
    try:
        _bound_logs(workspace, bytes_of(settings.logs_size), own_run)
        wheel_bytes = bound_cache(workspace.cache, cache_limit, own_run)
    except OSError as error:  # the run's result stands
        report(Message(f"warning: cannot prune {error.filename or workspace.cache}: {error.strerror}"))
        return
    if wheel_bytes > cache_limit // 2:
        report(
            Message(
                f"note: built wheels take {wheel_bytes / 1e6:.0f} MB of the cache, whose size is "
                f"{settings.cache_size} (cache-size); only `rvwheels cache prune` removes them"
            )
        )


def _bound_logs(workspace: Workspace, max_bytes: int, own_run: Path) -> None:
    """Remove the logs of the oldest runs until the rest fit. Records and explanations stay."""
    known = KnownSizes(workspace.state / "log-sizes.json", in_use_since(workspace.cache, without=own_run))
    runs = []
    for parent in _FOLDERS_OF_RUNS:
        for folder in listed(workspace.state / parent):
            with suppress(FileNotFoundError):
                size = known.size_of(folder, folder.stat().st_mtime, ".log")
                runs.append((folder.name, folder, size))
    known.save()
    excess = sum(size for _, _, size in runs) - max_bytes
    busy_since = in_use_since(workspace.cache)
    for _, folder, size in sorted(runs):  # a run's name starts with its time
        if excess <= 0:
            break
        if size and folder.is_dir() and _remove_logs(folder, busy_since):
            excess -= size


def _remove_logs(folder: Path, busy_since: float) -> bool:
    """All of a run's logs, or none if the run may be alive."""
    logs = listed(folder, "*.log")
    with suppress(FileNotFoundError):  # another run prunes too
        if any(log.stat().st_mtime >= busy_since or _is_open(log) for log in logs):
            return False
    for log in logs:
        log.unlink(missing_ok=True)
    return True


def _is_open(log: Path) -> bool:
    """This shows a run that has another cache, as one on another machine may."""
    try:
        with log.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
