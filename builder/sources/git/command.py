"""Running git: never with a prompt, and with the user's settings only where they are wanted."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from builder.errors import InputError, NotReadyError
from builder.sources.http import redacted
from builder.waiting import run_client

# Set inside a git hook, these would point every command at the caller's own repository.
_LOCATING = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_WORK_TREE",
    }
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_ALWAYS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_ISOLATED = (f"core.attributesFile={os.devnull}", f"core.excludesFile={os.devnull}")

OFFLINE = {"GIT_ALLOW_PROTOCOL": "none"}
"""For a project's own repository. A partial clone fetches what it lacks, by a command that it may name."""


class GitError(NotReadyError):
    """A git command failed; `cause` holds git's own words."""

    def __init__(self, command: str, stderr: str) -> None:
        self.stderr = redacted(stderr).strip()
        lines = [line.removeprefix("fatal: ").removeprefix("error: ") for line in self.stderr.splitlines()]
        self.cause = "; ".join(filter(None, lines[:2])) or "git gave no reason"
        super().__init__(f"git {command} failed: {self.cause}")


def git(
    folder: Path,
    *arguments: str,
    stdin: str = "",
    user_settings: bool = False,
    env: Mapping[str, str] | None = None,
    server: str = "git",
    largest_file: int | None = None,
) -> str:
    """Run git in `folder` and return its output. Text that is not UTF-8 passes through unchanged.

    Without `user_settings` the result is the same on every machine. Talking to a server needs them:
    `insteadOf`, proxies and credential helpers live there. `server` is named if git takes long.
    git is killed if it writes a file of more than `largest_file` bytes.
    """
    variables = {
        name: value
        for name, value in os.environ.items()
        if name not in _LOCATING and (user_settings or not name.startswith("GIT_"))
    }
    variables |= _NO_PROMPTS | ({} if user_settings else _NO_SETTINGS) | {"LC_ALL": "C"} | dict(env or {})
    settings = _ALWAYS if user_settings else _ALWAYS + _ISOLATED
    options = [word for setting in settings for word in ("-c", setting)]
    command = ["git", "-C", str(folder), *options, *arguments]
    if largest_file:
        command = ["sh", "-c", f'ulimit -f {largest_file // 512} && exec "$@"', "sh", *command]
    try:
        done = run_client(command, server, os.fsencode(stdin), env=variables, umask=0o022)
    except FileNotFoundError as error:
        raise NotReadyError("git is not installed", "install it: apt-get install git") from error
    if done.returncode != 0:
        raise GitError(arguments[0], done.stderr.decode(errors="replace"))
    # `ls-files` only warns, and lists the folder as empty.
    if unread := re.search(rb"^warning: could not open directory '(.*)': (.*)", done.stderr, re.M):
        raise InputError(f"{folder / os.fsdecode(unread[1])}: {unread[2].decode(errors='replace')}")
    return os.fsdecode(done.stdout)


def succeeds(folder: Path, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bool:
    try:
        git(folder, *arguments, stdin=stdin, env=env)
    except GitError:
        return False
    return True


def records(output: str) -> list[str]:
    """The entries of output made with `-z`."""
    return [entry for entry in output.split("\0") if entry]
