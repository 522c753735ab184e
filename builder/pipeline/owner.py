"""Whose code a build runs. Builds share a compiler cache only if they have the same owner.

A name proves nothing, since a fork declares the same one. So an owner is told by where its files lie.
"""

import functools
import os
from pathlib import Path

from builder.cache import key_of
from builder.errors import NotReadyError
from builder.recipe.model import PinnedRecipe
from builder.sources.git.command import git
from builder.sources.git.mirror import is_local
from builder.sources.http import without_secrets
from builder.workspace import Workspace

_EVENTS_OF_STRANGERS = ("pull_request_target", "workflow_run", "issue_comment")
"""GitHub lets these write the default branch's cache, whichever code they check out."""


def owner_of(workspace: Workspace, recipe: PinnedRecipe) -> str:
    """A key that stays the same when the owner edits a file or pins a new version."""
    source = recipe.source
    if source.path:
        folder = Path(source.path).expanduser()
        is_a_workers_copy = workspace.place is not None and not folder.is_absolute()
        code = (source.path,) if is_a_workers_copy else _place_of((workspace.root / folder).resolve())
    elif source.url and is_local(source.url):
        code = (recipe.sha256 or "",)  # an sdist file: tomorrow's download may have the same path
    else:
        code = (without_secrets(source.address or ""),)
    # Even without a recipe, the workspace supplies patches, indexes and the wheels of requirements.
    return key_of(place_of(workspace), code)


def place_of(workspace: Workspace) -> tuple[str, ...]:
    return workspace.place or _place_of(workspace.root)


@functools.cache
def _place_of(folder: Path) -> tuple[str, ...]:
    """The path, and what is checked out there: a stranger's pull request may be reviewed in place."""
    env = os.environ
    path = str(folder)
    if repository := env.get("GITHUB_REPOSITORY"):
        # Each runner may have the checkout in another place.
        path = f"{repository}:{os.path.relpath(folder, env.get('GITHUB_WORKSPACE', '.'))}"
    remote = without_secrets(_ask_git(folder, "config", "remote.origin.url"))
    is_hosted = env.get("RUNNER_ENVIRONMENT") == "github-hosted"
    if repository and is_hosted and env.get("GITHUB_EVENT_NAME") not in _EVENTS_OF_STRANGERS:
        return path, remote  # GitHub keeps the caches of branches apart, and lets all read the default one's
    branch = _ask_git(folder, "symbolic-ref", "HEAD") or _ask_git(folder, "tag", "--points-at", "HEAD")
    return path, remote, branch


def _ask_git(folder: Path, *arguments: str) -> str:
    """Nothing for a folder outside git, or for a question that has no answer."""
    try:
        return git(folder, *arguments).strip()
    except NotReadyError:
        return ""
