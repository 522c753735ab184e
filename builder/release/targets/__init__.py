"""Where wheels are published. Each kind is one module with a class that follows `target.Target`."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from builder.errors import InputError, NotReadyError
from builder.release.site.simple_index import web_address
from builder.release.targets.folder import FolderTarget
from builder.release.targets.target import Target


@dataclass(frozen=True)
class Destination:
    wheels: Target
    sources: Target | None = None


@contextmanager
def open_destination(
    to: str,
    sources_to: str | None,
    base_url: str | None,
    index_url: str | None,
    notify: Callable[[str], None],
) -> Iterator[Destination]:
    texts = [to] if sources_to is None else [to, sources_to]
    folders = [text for text in texts if text.startswith("dir:")]
    if base_url and not folders:
        raise InputError("--base-url is for a dir: target")
    if index_url and not to.startswith(("http:", "https:")):
        raise InputError("--index-url is for an upload URL")
    if index_url:
        web_address(index_url, "--index-url")
    served = {folders[0]: web_address(base_url, "--base-url")} if base_url else {}
    with ExitStack() as stack:
        targets = [stack.enter_context(closing(_open(t, served.get(t), index_url, notify))) for t in texts]
        if sources_to is not None and not targets[1].holds_sources:
            raise InputError(
                f"--sources-to: {targets[1].label} takes only wheels", "give dir:PATH or github:OWNER/REPO"
            )
        yield Destination(*targets)


def _open(text: str, base_url: str | None, index_url: str | None, notify: Callable[[str], None]) -> Target:
    kind, _, rest = text.partition(":")
    if kind == "dir" and rest:
        return FolderTarget(Path(rest), base_url)
    if kind == "github":
        from builder.release.targets.github_releases import GitHubTarget
        from builder.sources.github import GitHub, check_repository

        return GitHubTarget(check_repository(rest), GitHub.from_environment(notify))
    if kind in ("http", "https"):
        if importlib.util.find_spec("twine") is None:
            raise NotReadyError(
                "uploading needs twine", "add the extra rvwheels[upload]: pipx install --force '.[upload]'"
            )
        from builder.release.targets.upload_url import UploadTarget

        return UploadTarget(text, index_url)
    shown = text.rpartition("@")[2]
    raise InputError(f'"{shown}" is not a target', "write dir:PATH, github:OWNER/REPO or an upload URL")
