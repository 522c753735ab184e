"""The download cache. A file enters it only whole and verified, under its own hash."""

import shutil
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from builder.disk import partial_in, sha256_of
from builder.errors import FailedError, NotReadyError
from builder.sources.http import TIMEOUT, cause_of, check_url, session, without_secrets
from builder.waiting import pause, server_of, tell_of_wait

ATTEMPTS = 4

downloaded_bytes: ContextVar[int] = ContextVar("downloaded_bytes", default=0)
"""Bytes that this thread had to fetch because the cache lacked them."""


class HashMismatchError(FailedError):
    """A download is not the file that was pinned."""


def filename_of(url: str) -> str:
    check_url(url)
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return name if name not in ("", "..") and name.isprintable() and len(name.encode()) < 256 else "download"


def cached_download(cache: Path, sha256: str) -> Path | None:
    """The cached file with this hash, if there is one and it is intact."""
    for path in (cache / "downloads" / sha256).glob("*"):
        if sha256_of(path) == sha256:
            path.parent.touch()  # `cache prune` goes by last use
            return path
        path.unlink(missing_ok=True)
    return None


def download(
    cache: Path,
    url: str,
    sha256: str | None = None,
    filename: str | None = None,
    fetch: Callable[[str, Path], None] | None = None,
) -> Path:
    """Return `<cache>/downloads/<sha256>/<file name>`, fetching an http(s) or file URL if need be."""
    check_url(url)
    filename = filename or filename_of(url)
    if sha256 and (known := cached_download(cache, sha256)) and known.name == filename:
        return known
    folder = cache / "downloads"
    with partial_in(folder, "download") as partial:
        (fetch or _fetch)(url, partial)
        actual = sha256_of(partial)
        if sha256 and actual != sha256:
            raise HashMismatchError(
                f"{without_secrets(url)} does not have the pinned sha256\n"
                f"  expected {sha256}\n  got      {actual}",
                "if the new file is trustworthy, pin its hash",
            )
        if urlsplit(url).scheme != "file":
            downloaded_bytes.set(downloaded_bytes.get() + partial.stat().st_size)
        (folder / actual).mkdir(exist_ok=True)
        return partial.replace(folder / actual / filename)


def hash_of_download(file: Path) -> str:
    """The sha256 of a file that `download` returned, without reading it again."""
    return file.parent.name


def _fetch(url: str, target: Path) -> None:
    if urlsplit(url).scheme == "file":
        try:
            shutil.copyfile(unquote(urlsplit(url).path), target)
        except OSError as error:
            raise NotReadyError(f"cannot read {url}: {error.strerror}") from error
        return
    import requests
    from urllib3.exceptions import HTTPError

    from builder.sources.adapters import pieces_of

    for attempt in range(1, ATTEMPTS + 1):
        try:
            # Identity, and the raw stream: some servers label a .tar.gz as gzip-encoded.
            headers = {"Accept-Encoding": "identity"}
            with session().get(url, stream=True, timeout=TIMEOUT, headers=headers) as response:
                response.raise_for_status()
                with target.open("wb") as file:
                    file.writelines(pieces_of(response, decoded=False))
        except (requests.RequestException, HTTPError) as error:
            # The session retries failed requests; only a transfer that broke off is tried again here.
            if isinstance(error, requests.RequestException) or attempt == ATTEMPTS:
                raise NotReadyError(
                    f"cannot download {without_secrets(url)}: {cause_of(error)}",
                    "check the address and the network",
                ) from error
            tell_of_wait(f"a download from {server_of(url)} broke off; trying again")
            pause(0.25 * attempt)
        else:
            return
