"""A session for thousands of requests to a few servers."""

import os
from typing import Any

from requests import Session

from builder.waiting import server_of

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_VARIABLES = (*_PROXIES, *map(str.upper, _PROXIES), "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class RememberingSession(Session):
    """Looks up a server's proxy once. requests would scan the whole environment for each request."""

    def __init__(self) -> None:
        super().__init__()
        self._merged: dict[str, Any] = {}

    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        variables = [os.environ.get(name) for name in _VARIABLES]
        question = repr((server_of(url), proxies, stream, verify, cert, variables))
        if question not in self._merged:
            self._merged[question] = super().merge_environment_settings(url, proxies, stream, verify, cert)
        return self._merged[question]
