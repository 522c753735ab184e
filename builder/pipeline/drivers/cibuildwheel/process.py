"""cibuildwheel as a child process: fenced off from the host, and leaving its container for repair."""

import json
import os
import secrets
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, CommandError, Container, network_settings
from builder.errors import NotReadyError
from builder.pipeline.environment import BuildEnvironment

_JOB_LABEL = "rvwheels.job"
_FOR_THE_ENGINE = (
    "PATH",
    "HOME",
    "XDG_RUNTIME_DIR",
    "DOCKER_TLS_VERIFY",
    "DOCKER_CERT_PATH",
    "SSH_AUTH_SOCK",
)
_OFF = {"repair-wheel-command": "", "audit-command": "", "test-command": "", "environment-pass": []}


@contextmanager
def run_cibuildwheel(
    environment: BuildEnvironment, configuration: Mapping[str, Any], env: Mapping[str, str]
) -> Iterator[Container]:
    engine, token = environment.spec.engine, secrets.token_hex(8)
    program = _engine_program(engine)
    home = environment.folder.private / "cibuildwheel"
    (home / "project").mkdir(parents=True)
    (home / "project/setup.cfg").touch()
    settings = {
        **configuration,
        **_OFF,
        "archs": ["riscv64"],
        "enable": ["cpython-prerelease"],
        "dependency-versions": "latest",
        "manylinux-riscv64-image": environment.spec.image.id.removeprefix("sha256:"),
        "container-engine": {
            "name": program,
            "create-args": _create_arguments(environment, program, token, env),
            "disable-host-mount": True,
        },
    }
    lines = (f"{key} = {_toml(value)}" for key, value in settings.items())
    (home / "cibuildwheel.toml").write_text("\n".join(["[tool.cibuildwheel]", *lines, ""]), encoding="utf-8")
    with ExitStack() as stack:
        try:
            code = _run(environment, home, env["SOURCE_DATE_EPOCH"])
        finally:
            kept = engine.api.containers(all=True, filters={"label": f"{_JOB_LABEL}={token}"})
            containers = [
                stack.enter_context(engine.adopted(found["Id"], environment.mounts)) for found in kept
            ]
        for container in containers:
            engine.api.start(container.id)
            if code and environment.spec.shell_on_failure:
                environment.spec.shell_on_failure(container, dict(env), environment.project.folder)
        if code:
            raise CommandError(f"build exited with code {code}", code)
        if not containers:
            raise NotReadyError(
                "cibuildwheel did not keep its container, which repair needs",
                "install rvwheels again, with the release of cibuildwheel that it asks for",
            )
        yield containers[0]


def _engine_program(engine: Engine) -> str:
    for program in ("podman", "docker") if engine.is_podman else ("docker",):
        if shutil.which(program):
            return program
    raise NotReadyError("the cibuildwheel driver needs the engine's command line", "install docker or podman")


def _create_arguments(
    environment: BuildEnvironment, program: str, token: str, env: Mapping[str, str]
) -> list[str]:
    spec, has_network = environment.spec, environment.recipe.build.network
    certificates, network_env = network_settings() if has_network else ([], {})
    mounts = [GUEST, *certificates, *environment.mounts]
    sandbox = spec.engine.sandbox(mounts, network=has_network, memory=spec.memory)
    arguments = replace(sandbox, labels={**sandbox.labels, _JOB_LABEL: token}).for_the_command_line(program)
    for name, value in {**network_env, **env}.items():
        arguments.append(f"--env={name}={value}")  # always with "=": a bare name would be read from the host
    return arguments


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _run(environment: BuildEnvironment, home: Path, epoch: str) -> int:
    engine = environment.spec.engine
    env = {name: os.environ[name] for name in _FOR_THE_ENGINE if name in os.environ} | {
        "DOCKER_HOST": engine.host,
        "CONTAINER_HOST": engine.host,
        "DOCKER_CONFIG": str(home / "docker"),
        "CIBW_CACHE_PATH": str(home / "cache"),
        # Documented, if only for debugging. Its own repair could not collect the licences.
        "CIBW_DEBUG_KEEP_CONTAINER": "1",
        "SOURCE_DATE_EPOCH": epoch,
        "TMPDIR": str(home),
        "LC_ALL": "C.UTF-8",
    }
    command = [sys.executable, "-uP", "-m", "cibuildwheel", "--platform", "linux"]
    command += ["--config-file", str(home / "cibuildwheel.toml"), "--output-dir", str(home / "unused")]
    with subprocess.Popen(
        command,
        cwd=home / "project",
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            while True:
                engine.raise_if_stopped()
                ready = select.select([process.stdout], [], [], 0.2)[0]
                chunk = os.read(process.stdout.fileno(), 1 << 16) if ready else b""
                if ready and not chunk:
                    return process.wait()
                environment.watch(chunk)
                # cibuildwheel cannot be started again halfway, so here the backend waits for its answer.
                if environment.has_open_question:
                    environment.answer()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
