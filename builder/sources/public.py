"""Fetching an address that a project has chosen: only public HTTPS, with no credentials, and not too much.

A name may resolve otherwise between the check and the connection. The server must still have a
certificate for that name, which a service of the user's own network has not.
"""

import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from builder import __version__
from builder.errors import FailedError, NotReadyError
from builder.sources.git.command import GitError, git
from builder.sources.http import TIMEOUT, cause_of, mirrored, without_secrets
from builder.waiting import server_of

if TYPE_CHECKING:
    import requests

LARGEST_DOWNLOAD = 512 << 20
MOST_DOWNLOADS = 32

_MOST_REDIRECTS = 10
_PUBLIC_NAME = re.compile(
    r"(?:[a-z0-9][a-z0-9-]*\.)+(?!(?:local|localhost|internal|lan|home|arpa)$)[a-z][a-z0-9-]*"
)
_REFS = "/info/refs?service=git-upload-pack"
_GIT_SETTINGS = {"http.followRedirects": "false", "fetch.unpackLimit": "1"}
_HINT = "fetch it as a resource of the recipe, or set RVWHEELS_DOWNLOAD_MIRROR"


class RefusedAddressError(FailedError):
    def __init__(self, url: str, problem: str) -> None:
        super().__init__(
            f"{without_secrets(url)} is not fetched: {problem}", "pin it under `resources` instead"
        )


def over_https(url: str) -> str:
    """A build that asks for an http address gets what the same address has under https."""
    return re.sub(r"^http://", "https://", url)


def require_public(url: str) -> None:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError as error:
        raise RefusedAddressError(url, str(error)) from error
    if parts.scheme != "https" or port not in (None, 443):
        raise RefusedAddressError(url, "it is not HTTPS on the usual port")
    if "@" in parts.netloc or "\\" in url:
        raise RefusedAddressError(url, "it holds a login")
    if not _PUBLIC_NAME.fullmatch(host):
        raise RefusedAddressError(url, "its host is no public name")
    if mirrored(url) != url:
        return
    with suppress(socket.gaierror):  # behind a proxy, only the proxy can resolve names
        for *_, address in socket.getaddrinfo(host, 443):
            if not ipaddress.ip_address(address[0]).is_global:
                raise RefusedAddressError(url, f"{host} is {address[0]}, which is not a public address")


def fetch_public(url: str, target: Path) -> None:
    from builder.sources.adapters import pieces_of

    with _opened(url) as (_, response), target.open("wb") as file:
        for piece in pieces_of(response, decoded=False):
            file.write(piece)
            if file.tell() > LARGEST_DOWNLOAD:
                raise _too_large(url)


def public_git(folder: Path, url: str, command: str, *arguments: str) -> str:
    """`git COMMAND URL ARGUMENTS` for the repository `folder`, with none of the user's settings or logins."""
    with _opened(url + _REFS) as (final, _):
        place = mirrored(final.partition("/info/refs")[0])
    env = {
        "GIT_DIR": ".",
        "HOME": os.devnull,  # or it would read ~/.netrc
        "GIT_ALLOW_PROTOCOL": urlsplit(place).scheme,
        "GIT_CONFIG_PARAMETERS": " ".join(f"'{name}={value}'" for name, value in _GIT_SETTINGS.items()),
        "GIT_HTTP_LOW_SPEED_LIMIT": "1",
        "GIT_HTTP_LOW_SPEED_TIME": str(TIMEOUT[1]),
    }
    if certificates := os.environ.get("GIT_SSL_CAINFO") or os.environ.get("SSL_CERT_FILE"):
        env["GIT_SSL_CAINFO"] = certificates
    try:
        return git(
            folder,
            command,
            "--",
            place,
            *arguments,
            env=env,
            server=server_of(place),
            largest_file=LARGEST_DOWNLOAD,
        )
    except GitError as error:
        if re.search(r"signal 25|File too large|size limit", error.stderr):
            raise _too_large(url) from error
        raise NotReadyError(f"cannot download {without_secrets(url)}: {error.cause}", _HINT) from error


def _too_large(url: str) -> RefusedAddressError:
    return RefusedAddressError(url, f"it is larger than {LARGEST_DOWNLOAD >> 20} MB")


@contextmanager
def _opened(url: str) -> Iterator[tuple[str, "requests.Response"]]:
    """Yields the address that answered, and its answer. Each redirect is checked as the first address is."""
    import requests
    from urllib3.exceptions import HTTPError

    current = url
    try:
        for _ in range(_MOST_REDIRECTS):
            require_public(current)
            with _get(mirrored(current)) as response:
                if not response.is_redirect:
                    response.raise_for_status()
                    if int(response.headers.get("Content-Length", 0)) > LARGEST_DOWNLOAD:
                        raise _too_large(url)
                    yield current, response
                    return
                current = urljoin(current, response.headers["Location"])
    except (requests.RequestException, HTTPError, ValueError) as error:
        shown = without_secrets(url.removesuffix(_REFS))
        raise NotReadyError(f"cannot download {shown}: {cause_of(error)}", _HINT) from error
    raise RefusedAddressError(url, f"it redirects more than {_MOST_REDIRECTS} times")


def _get(url: str) -> "requests.Response":
    """Past any session, which would add the logins of ~/.netrc and pip's client certificate."""
    import requests
    from requests.adapters import HTTPAdapter
    from requests.utils import get_environ_proxies

    from builder.sources.adapters import RetryingAdapter

    headers = {"Accept-Encoding": "identity", "User-Agent": f"rvwheels/{__version__}"}
    return RetryingAdapter(HTTPAdapter()).send(
        requests.Request("GET", url, headers).prepare(),
        stream=True,
        timeout=TIMEOUT,
        verify=os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or True,
        proxies=get_environ_proxies(url),
    )
