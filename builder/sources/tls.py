"""HTTPS that trusts what the user's pip and uv trust, besides what requests does."""

import os
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InsecureRequestWarning

from builder.errors import InputError
from builder.sources.installers import installer_settings


class TrustingAdapter(HTTPAdapter):
    """Not the session's `verify`: that names one bundle, and REQUESTS_CA_BUNDLE would replace it."""

    def send(self, request: PreparedRequest, *arguments: Any, **options: Any) -> Response:
        settings = installer_settings()
        if any(_is_host_of(request.url or "", host) for host in settings.trusted_hosts):
            warnings.filterwarnings("ignore", category=InsecureRequestWarning)
            options["verify"] = False
        if settings.client_cert and not options.get("cert"):
            options["cert"] = str(_existing(settings.client_cert, "client certificate"))
        return super().send(request, *arguments, **options)

    def build_connection_pool_key_attributes(
        self, request: PreparedRequest, verify: Any, cert: Any = None
    ) -> tuple[Any, Any]:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if not verify:
            return host, pool
        named = [os.environ.get("SSL_CERT_FILE"), *os.environ.get("SSL_CERT_DIR", "").split(":")]
        if pips := installer_settings().cert:
            named.insert(0, str(_existing(pips, "certificate")))
        places = [Path(name) for name in dict.fromkeys(named) if name and name != verify]
        # OpenSSL takes only ASCII here, and bundles have other letters in their comments.
        text = "\n".join(place.read_text("ascii", "ignore") for place in places if place.is_file())
        folder = next((str(place) for place in places if place.is_dir()), None)
        return host, {"ca_cert_data": text.strip() or None, "ca_cert_dir": folder, **pool}


def _existing(name: str, what: str) -> Path:
    if not (path := Path(name).expanduser()).exists():
        raise InputError(f"{path}: the {what} in your pip or uv settings does not exist")
    return path


def _is_host_of(url: str, trusted: str) -> bool:
    """`trusted` is HOST or HOST:PORT; uv also takes a URL."""
    try:
        asked, host = urlsplit(url), urlsplit(trusted if "://" in trusted else f"//{trusted}")
        return host.hostname == asked.hostname and host.port in (None, asked.port or 443)
    except ValueError as error:
        raise InputError(f'the trusted host "{trusted}" is not HOST or HOST:PORT') from error
