"""Transports for requests that put a limit on every wait for a server."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from time import time
from typing import Any

from requests import PreparedRequest, Response, Timeout
from requests.adapters import BaseAdapter
from requests.exceptions import RetryError

from builder.waiting import Result, awaited, pause, server_of, tell_of_wait

UPLOAD_TIMEOUT = (120, 600)
"""A server may be silent for long while it checks a large file."""
LONGEST_ANSWER = 300
"""Seconds for a whole page, or for one piece of a download. A server that trickles is never silent."""
LONGEST_PAUSES = 120
"""Seconds that one request waits in all because of `Retry-After`."""

_PIECE = 256 << 10
_BACKOFFS = (0, 0.5, 1, 2)
_BUSY = (429, 500, 502, 503, 504)
_WORTH_A_LINE = 3


class WatchingAdapter(BaseAdapter):
    """Sends through another adapter. A long wait is told, has a limit, and ends at an interrupt."""

    def __init__(self, inner: BaseAdapter) -> None:
        super().__init__()
        self._inner = inner

    def send(self, request: PreparedRequest, *arguments: Any, **options: Any) -> Response:
        options["timeout"] = options.get("timeout") or UPLOAD_TIMEOUT  # twine gives none

        def exchange() -> Response:
            response = self._inner.send(request, *arguments, **options)
            if not options.get("stream"):
                _ = response.content  # the session would read it later, unwatched
            return response

        # An upload takes as long as its size demands.
        return _answer(exchange, request.url or "", None if request.body else LONGEST_ANSWER)

    def close(self) -> None:
        self._inner.close()


class RetryingAdapter(WatchingAdapter):
    """Also asks a busy server again. Only for requests that change nothing."""

    def send(self, request: PreparedRequest, *arguments: Any, **options: Any) -> Response:
        patience, backoffs = Patience(), list(_BACKOFFS)
        while (response := super().send(request, *arguments, **options)).status_code in _BUSY:
            response.close()
            if not backoffs:
                raise RetryError(f"too many {response.status_code} error responses")
            patience.wait_after(response, backoffs.pop(0))
        return response


@dataclass
class Patience:
    """The pauses between the attempts at one request."""

    asked_so_far: float = 0

    def wait_after(self, refusal: Response, at_least: float) -> None:
        """Wait as the server asks. Raises RetryError at once if that would pass the limit."""
        asked = seconds_asked(refusal.headers.get("Retry-After", ""))
        self.asked_so_far += asked
        if self.asked_so_far > LONGEST_PAUSES:
            raise RetryError(
                f"the server answers {refusal.status_code} and asks to wait {asked:.0f} s (Retry-After); "
                f"rvwheels waits at most {LONGEST_PAUSES} s in all, so try again later"
            )
        if asked >= _WORTH_A_LINE:
            tell_of_wait(f"{server_of(refusal.url)} is busy; waiting {asked:.0f} s, as it asks")
        pause(max(asked, at_least))


def seconds_asked(retry_after: str) -> float:
    """The value of a `Retry-After` header, which is seconds or a date. 0 for anything else."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(mktime_tz(date) - time(), 0)
    return 0


def pieces_of(response: Response, *, decoded: bool = True) -> Iterator[bytes]:
    """The body of a streamed response. A transfer that breaks off raises urllib3's HTTPError."""

    def read() -> bytes:
        return response.raw.read(_PIECE, decode_content=decoded)

    try:
        while piece := _answer(read, response.url, LONGEST_ANSWER):
            yield piece
            if not decoded and response.raw.length_remaining == 0:
                return  # a further read would start a thread for nothing
    finally:
        # Closing the response would wait for a read that was left behind. This raises if none can be.
        with suppress(ValueError, RuntimeError, OSError):
            response.raw.shutdown()


def _answer(call: Callable[[], Result], url: str, limit: float | None) -> Result:
    try:
        return awaited(call, server_of(url), limit)
    except TimeoutError as error:
        raise Timeout(error) from error
