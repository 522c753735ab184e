"""Where a run takes place: the machine, and the workspace's revision."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from builder.record import Context, Host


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
