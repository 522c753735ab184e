"""One HTTP session for all downloads, and URLs that are safe to show."""

import functools
import os
import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from builder import __version__
from builder.errors import InputError

if TYPE_CHECKING:
    import requests

TIMEOUT = (10, 60)
"""Seconds to connect, and seconds for which a server may be silent."""
CONNECTIONS = 32
"""As many are kept open to one server."""


def redacted(text: str) -> str:
    """`text` without the user names and passwords of any URLs in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def without_secrets(text: str) -> str:
    """`text` without the queries of its URLs either, since tokens travel there too."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", redacted(text))


def mirrored(url: str) -> str:
    """Where to fetch a source, a resource or a download: at MIRROR/HOST/PATH, if a mirror is set."""
    mirror = os.environ.get("RVWHEELS_DOWNLOAD_MIRROR")
    if mirror and url.startswith("https://"):
        return f"{mirror.rstrip('/')}/{redacted(url).removeprefix('https://')}"
    return url


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.port != 0)
    except ValueError:
        is_usable = False
    if not is_usable:
        raise InputError(f'"{without_secrets(url)}" is not an http, https or file URL')


@functools.cache
def session() -> "requests.Session":
    # Imported late: a run that is answered from the cache has no use for it.
    from requests.adapters import HTTPAdapter
    from urllib3.util import Retry

    from builder.sources.adapters import RetryingAdapter
    from builder.sources.remembering import RememberingSession
    from builder.sources.tls import TrustingAdapter

    # Only for connections that fail. urllib3 would sleep for hours if a server asked it to.
    retry = Retry(total=4, connect=2, read=2, other=2, backoff_factor=0.25, respect_retry_after_header=False)
    shared = RememberingSession()
    shared.headers["User-Agent"] = f"rvwheels/{__version__}"
    shared.mount("http://", RetryingAdapter(HTTPAdapter(pool_maxsize=CONNECTIONS, max_retries=retry)))
    shared.mount("https://", RetryingAdapter(TrustingAdapter(pool_maxsize=CONNECTIONS, max_retries=retry)))
    return shared


def cause_of(error: BaseException) -> str:
    """The innermost reason of a failed request, without the layers that wrap it."""
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return without_secrets(str(error))
