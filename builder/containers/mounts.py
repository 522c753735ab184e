"""What a container sees of the host."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

HOME = "/opt/rvwheels"
"""Everything that rvwheels adds to a container, read-only, lies under this folder."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False
    hand_back: bool = True
    """Whether what root wrote there is given to the calling user at the end."""


GUEST = Mount(Path(__file__).parent.with_name("guest"), f"{HOME}/guest")

_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def network_settings() -> tuple[list[Mount], dict[str, str]]:
    """The host's certificate authorities and proxies. A proxy address that holds a password stays outside."""
    env = {name: os.environ[name] for name in _PROXY_VARIABLES if "@" not in os.environ.get(name, "@")}
    candidates = [*map(os.environ.get, _CERTIFICATE_VARIABLES), ssl.get_default_verify_paths().cafile]
    bundle = next((Path(path) for path in candidates if path and Path(path).is_file()), None)
    if bundle is None:
        return [], env
    mount = Mount(bundle.resolve(), f"{HOME}/certificates.pem")
    return [mount], env | dict.fromkeys((*_CERTIFICATE_VARIABLES, "CARGO_HTTP_CAINFO"), mount.target)
