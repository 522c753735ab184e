"""Debian's main archive and its security archive: where they are, and whether they answer or have changed."""

import functools
import os
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from builder.cache import key_of
from builder.errors import NotReadyError
from builder.sources.http import redacted

SUITE = "trixie"
SECURITY_SUITE = f"{SUITE}-security"
APT_HELPER = "/usr/lib/apt/apt-helper"
IMPATIENT = {"Acquire::Retries": "0", "Acquire::http::Timeout": "5"}
"""apt's settings for an archive that may be out of reach. The time-out is for silence, not for a download."""

_HOST_LISTS = Path("/var/lib/apt/lists")
_ASK_AGAIN_AFTER = 600
_ASKING = threading.Lock()


@dataclass(frozen=True)
class Mirrors:
    """What the two archives answered."""

    main: str
    is_reachable: bool = True
    security: str | None = None
    """None if it did not answer."""
    state: str = ""
    """A hash that changes whenever either archive does."""
    problem: str | None = None
    """Why security updates cannot be had."""


def host_source(label: str) -> str | None:
    """The address of the archive with this label in the host's apt sources."""
    if not shutil.which("apt-get"):
        return None
    # apt could also say each source's label, but takes seconds to build its package cache for that.
    listed = subprocess.run(
        ["apt-get", "update", "--print-uris"], capture_output=True, text=True, check=False
    )
    for address, name in re.findall(r"^'(\S+/)dists/\S+/InRelease' (\S+)", listed.stdout, re.MULTILINE):
        release = _HOST_LISTS / name
        if release.is_file() and f"\nLabel: {label}\n".encode() in release.read_bytes():
            return str(address)
    return None


def security_mirror(main: str) -> str:
    """RVWHEELS_DEBIAN_SECURITY_MIRROR, else the one that belongs to the main mirror."""
    if chosen := os.environ.get("RVWHEELS_DEBIAN_SECURITY_MIRROR"):
        return chosen
    if not os.environ.get("RVWHEELS_DEBIAN_MIRROR") and (own := host_source("Debian-Security")):
        return own
    # Debian serves it beside the main archive: /debian and /debian-security.
    parts = urlsplit(main)
    return parts._replace(path=(parts.path.rstrip("/") or "/debian") + "-security").geturl()


def ask_mirrors(main: str) -> Mirrors:
    """Download each archive's release file. A process asks once, and a long one again every ten minutes."""
    with _ASKING:
        return _ask_mirrors(main, int(time.monotonic() // _ASK_AGAIN_AFTER))


@functools.cache
def _ask_mirrors(main: str, _period: int) -> Mirrors:
    security = security_mirror(main)
    with ThreadPoolExecutor(2) as pool:
        from_main = pool.submit(_release_file, main, SUITE)
        from_security = pool.submit(_release_file, security, SECURITY_SUITE)
    try:
        release = from_main.result()
    except NotReadyError as error:
        return Mirrors(main, is_reachable=False, problem=f"Debian's archive cannot be reached: {error}")
    try:
        return Mirrors(main, security=security, state=key_of(release, from_security.result()))
    except NotReadyError as error:
        problem = (
            f"Debian's security archive cannot be reached (see RVWHEELS_DEBIAN_SECURITY_MIRROR): {error}"
        )
        return Mirrors(main, state=key_of(release), problem=problem)


def _release_file(mirror: str, suite: str) -> str:
    """Only tells that something has changed. apt checks the signature when it reads the lists."""
    url = f"{mirror.rstrip('/')}/dists/{suite}/InRelease"
    options = [f"--option={name}={value}" for name, value in IMPATIENT.items()]
    with TemporaryDirectory() as folder:
        file = Path(folder, "InRelease")
        done = subprocess.run(
            [APT_HELPER, *options, "--option=APT::Sandbox::User=root", "download-file", url, file],
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            first_error = re.search(r"^E: (?:Failed to fetch )?(.*)", done.stderr, re.MULTILINE)
            raise NotReadyError(redacted(" ".join(first_error[1].split()) if first_error else url))
        text = file.read_text(errors="replace")
    if not text.startswith("-----BEGIN PGP SIGNED MESSAGE"):  # a network's login page, say
        raise NotReadyError(f"{redacted(url)} is not a release file")
    return text
