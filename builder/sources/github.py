"""A small client for GitHub's REST API: paging, rate limits, retries, and a token that goes nowhere else."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError

from builder import __version__
from builder.errors import FailedError, InputError, NotReadyError
from builder.sources.adapters import UPLOAD_TIMEOUT, WatchingAdapter, pieces_of
from builder.sources.http import TIMEOUT, cause_of, redacted
from builder.waiting import pause

DEFAULT_API_URL = "https://api.github.com"
ATTEMPTS = 5
RATE_LIMIT_WAITS = 8
LONGEST_WAIT = 3700
"""Seconds that one request waits for rate limits in all. The primary limit is renewed every hour."""

Params = Mapping[str, str | int]


class GitHubError(NotReadyError):
    """`status` is GitHub's answer, or None when there was none."""

    def __init__(self, message: str, hint: str | None = None, status: int | None = None) -> None:
        super().__init__(message, hint)
        self.status = status
        if status in (400, 409, 413, 422):
            self.exit_code = FailedError.exit_code

    @property
    def is_transient(self) -> bool:
        """Another try may work. The failed request may have taken effect all the same."""
        return self.status is None or self.status >= 500


def check_repository(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*/(?!\.+$)[\w.-]+", text, re.ASCII):
        shown = text.rpartition("@")[2]  # a pasted clone URL may hold a token
        raise InputError(f'"{shown}" is not a GitHub repository', "write it as OWNER/REPO")
    return text


class GitHub:
    """Paths are relative to the API (`/repos/o/r/releases`), or whole URLs from one of its answers.

    `notify` hears about every long wait. Use it as a context manager, to close the connections.
    """

    def __init__(
        self,
        api_url: str = DEFAULT_API_URL,
        token: str | None = None,
        notify: Callable[[str], None] = lambda _message: None,
        sleep: Callable[[float], None] = pause,
    ) -> None:
        if not re.match(r"https?://[^/]", api_url):
            raise InputError(f'GITHUB_API_URL: "{redacted(api_url)}" is not an http or https URL')
        self._token = (token or "").strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise InputError("GITHUB_TOKEN holds characters that no token has", "set it to the token alone")
        self.api_url = redacted(api_url).rstrip("/")
        self.sleep = sleep
        self._notify = notify
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, WatchingAdapter(HTTPAdapter()))
        self._session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "User-Agent": f"rvwheels/{__version__}",
                "X-GitHub-Api-Version": "2022-11-28",
            }
        )
        self._session.auth = self._authorize

    @classmethod
    def from_environment(
        cls, notify: Callable[[str], None] = lambda _message: None, token: str | None = None
    ) -> Self:
        token = token or os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
        return cls(os.environ.get("GITHUB_API_URL") or DEFAULT_API_URL, token, notify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    @property
    def has_token(self) -> bool:
        return bool(self._token)

    def get(self, path: str, params: Params | None = None) -> Any:
        return self.call("GET", path, params=params)

    def call(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        json: Any = None,
        upload: Path | bytes | None = None,
    ) -> Any:
        """The decoded answer. A POST is not repeated after a failure, since it may have taken effect."""
        return self._decoded(self._request(method, path, params=params, json=json, upload=upload))

    def pages(self, path: str, params: Params | None = None, key: str | None = None) -> Iterator[Any]:
        """Every item of a listing, fetched as needed. `key` names the list where the answer is an object."""
        response = self._request("GET", path, params={"per_page": 100, **(params or {})})
        seen = {response.url}
        while True:
            page = self._decoded(response)
            items = page.get(key) if key and isinstance(page, dict) else page
            if not isinstance(items, list):
                raise self._not_github(response)
            yield from items
            following = response.links.get("next", {}).get("url")
            if following is None or following in seen:
                return
            seen.add(following)
            response = self._request("GET", following)

    def chunks(self, path: str, accept: str | None = None) -> Iterator[bytes]:
        """The bytes of a log or an asset, following the redirect to where they are stored."""
        with self._request("GET", path, accept=accept, stream=True) as response:
            try:
                yield from pieces_of(response)
            except (requests.RequestException, HTTPError) as error:
                raise self._error("GET", path, f"the transfer broke off: {cause_of(error)}") from None

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Redirects do not pass through here: requests drops the header when one leaves the origin."""
        api, asked = urlsplit(self.api_url), urlsplit(request.url or "")
        hosts = (api.netloc.lower(), re.sub(r"^api\.", "uploads.", api.netloc.lower()))
        if self._token and asked.scheme == api.scheme and asked.netloc.lower() in hosts:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        url = path if re.match("https?://", path) else f"{self.api_url}/{path.lstrip('/')}"
        failures, waits, waited = 0, 0, 0.0
        while True:
            try:
                response = self._send(method, url, **options)
            except requests.RequestException as error:
                failure = self._error(method, url, cause_of(error), "check the network and GITHUB_API_URL")
            else:
                if response.ok:
                    return response
                with response:
                    failure = self._refusal(method, url, response)
                    seconds = _rate_limit_pause(response, waits)
                if seconds is not None:
                    waits, waited = waits + 1, waited + seconds
                    if waits > RATE_LIMIT_WAITS or waited > LONGEST_WAIT:
                        failure.hint = "the rate limit is used up; run the command again later"
                        raise failure
                    self._notify(f"GitHub's rate limit is reached; waiting {seconds:.0f} s")
                    self.sleep(seconds)
                    continue
            failures += 1
            if not failure.is_transient or method == "POST" or failures == ATTEMPTS:
                raise failure
            self.sleep(backoff(failures))

    def _send(
        self,
        method: str,
        url: str,
        upload: Path | bytes | None = None,
        accept: str | None = None,
        **options: Any,
    ) -> requests.Response:
        headers = {"Accept": accept} if accept else {}
        with ExitStack() as stack:
            if upload is not None:
                headers["Content-Type"] = "application/octet-stream"
                options["data"] = upload
            if isinstance(upload, Path):
                # requests sends an empty file in chunks, without the length that GitHub demands.
                options["data"] = stack.enter_context(upload.open("rb")) if upload.stat().st_size else b""
            timeout = UPLOAD_TIMEOUT if upload else TIMEOUT
            return self._session.request(method, url, headers=headers, timeout=timeout, **options)

    def _decoded(self, response: requests.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise self._not_github(response) from None

    def _not_github(self, response: requests.Response) -> GitHubError:
        problem = "the answer is not what GitHub's API gives"
        method = response.request.method or "GET"
        return self._error(method, response.url, problem, "check GITHUB_API_URL", response.status_code)

    def _refusal(self, method: str, url: str, response: requests.Response) -> GitHubError:
        try:
            body = response.json()
            details = [str(item.get("message") or item.get("code")) for item in body.get("errors", [])]
            said = "; ".join([body["message"], *details])
        except (ValueError, LookupError, AttributeError, TypeError, requests.RequestException):
            said = response.reason
        hint = None
        if response.status_code in (401, 403, 404):
            hint = "check the repository's name, and what GITHUB_TOKEN may do there"
            hint = hint if self._token else "check the repository's name, and set GITHUB_TOKEN"
        return self._error(method, url, f"{response.status_code} {said}", hint, response.status_code)

    def _error(
        self, method: str, url: str, problem: str, hint: str | None = None, status: int | None = None
    ) -> GitHubError:
        message = redacted(f"GitHub: {method} {url.partition('?')[0]}: {problem}")
        message = message.replace(self._token, "***") if self._token else message
        return GitHubError(message[:1000], hint, status)


def backoff(failures: int) -> float:
    return 0.25 * 3.0 ** (failures - 1)


def _rate_limit_pause(response: requests.Response, earlier_waits: int) -> float | None:
    """Seconds to wait, in the order that GitHub prescribes. None when the refusal is no rate limit."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return 60 * 2.0**earlier_waits
    return None
