"""What is kept of a failed job: an explanation by its log, an analyzer's answer, and a copy elsewhere."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from builder.containers.engine.watchdog import ending_group
from builder.disk import write_atomically
from builder.errors import FailedError, InputError, NotReadyError
from builder.pipeline.events import JobResult
from builder.recipe.values import seconds_of
from builder.record import EXPLANATION_SUFFIX, record_beside_log
from builder.sources.http import redacted
from builder.workspace import Workspace

_LONGEST_ANSWER = 16_000


def analyze(workspace: Workspace, log: Path) -> str:
    """The answer of `log-analyzer`, which reads the log on standard input. Its failure fails nothing."""
    settings = workspace.settings
    with log.open("rb") as text, TemporaryFile() as answer, TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                shlex.split(settings.log_analyzer or ""),
                stdin=text,
                stdout=answer,
                stderr=errors,
                cwd=workspace.root,
                env=os.environ | {"RVWHEELS_LOG": str(log)},
                start_new_session=True,
            )
        except OSError as error:
            return f"(log-analyzer did not start: {error})"
        try:
            with process, ending_group(process.pid):
                code = process.wait(seconds_of(settings.log_analyzer_timeout))
        except subprocess.TimeoutExpired:
            return f"(log-analyzer gave no answer in {settings.log_analyzer_timeout})"
        stream = errors if code else answer
        stream.seek(0)
        said = stream.read(_LONGEST_ANSWER).decode(errors="replace").strip()
    return f"(log-analyzer exited with code {code}: {said[-500:]})" if code else said


def keep_explanation(result: JobResult, log: Path, analysis: str | None) -> list[Path]:
    """Returns all the files of the failure."""
    lines = [*result.explanation, *(["", "log-analyzer:", analysis] if analysis else [])]
    explanation = log.with_name(log.stem + EXPLANATION_SUFFIX)
    write_atomically(explanation, "".join(f"{line}\n" for line in lines).encode(errors="replace"))
    return [log, explanation, record_beside_log(log)]


def open_location(url: str) -> tuple[Any, str]:
    """Called before the builds too, so that a wrong address does not show only after them."""
    try:
        from fsspec.core import url_to_fs
    except ImportError as error:
        raise NotReadyError(
            "--logs-to needs fsspec", "add the extra rvwheels[logs]: pipx install --force '.[logs]'"
        ) from error
    try:
        system, path = url_to_fs(url)
    except ImportError as error:
        raise NotReadyError(f"--logs-to {redacted(url)}: {error}") from error
    except Exception as error:  # each file system has errors of its own
        raise InputError(redacted(f"--logs-to {url}: {error}")) from error
    return system, path


def copy_files(url: str, run: str, files: Sequence[Path]) -> None:
    system, path = open_location(url)
    folder = f"{path.rstrip('/')}/{run}"
    try:
        if "s3" not in system.protocol:  # there, it would make a bucket of a mistyped name
            system.makedirs(folder, exist_ok=True)
        for file in files:
            system.put_file(str(file), f"{folder}/{file.name}")
    except Exception as error:
        raise FailedError(
            redacted(f"cannot copy the logs to {url}: {error}"), f"they are in {files[0].parent}"
        ) from error
