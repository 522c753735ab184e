"""Listing a project's files on simple indexes (PEP 503 and 691) and in find-links folders."""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit, urlunsplit

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from builder.disk import listed
from builder.errors import InputError, NotReadyError
from builder.sources.http import TIMEOUT, cause_of, check_url, redacted, session

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.01"


@dataclass(frozen=True)
class IndexFile:
    filename: str
    url: str
    version: Version
    sha256: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    yank_reason: str | None = None
    has_metadata: bool = False
    metadata_sha256: str | None = None
    size: int | None = None
    upload_time: datetime | None = None
    is_in_wheelhouse: bool = False
    built_from: str | None = None
    """For a wheel of the wheelhouse that was built from an sdist: the sha256 of that."""

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def platforms(self) -> set[str]:
        return {tag.platform for tag in parse_wheel_filename(self.filename)[3]} if self.is_wheel else set()

    @property
    def is_pure(self) -> bool:
        return self.filename.endswith("-any.whl")

    @property
    def is_program(self) -> bool:
        """A wheel for one platform and every Python: a program in a wrapper."""
        return self.is_wheel and not self.is_pure and self.filename.split("-")[-2] == "none"


@dataclass(frozen=True)
class Indexes:
    urls: tuple[str, ...]
    find_links: tuple[str, ...] = ()

    def files(self, name: str) -> tuple[IndexFile, ...]:
        """The project's wheels and sdists on every index, in the order of the indexes."""
        return _files(self, canonicalize_name(name))

    def __str__(self) -> str:
        return redacted(", ".join(self.urls + self.find_links)) or "any index: none is configured"


class _ForbiddenError(NotReadyError):
    pass


def index_at(address: str) -> Indexes:
    """One index that the user typed: a mistake in it must not pass for an index that holds nothing."""
    is_remote = re.match(r"https?://[^/]", address)
    if not is_remote and not (address and _local_path(address).is_dir()):
        raise InputError(f'"{redacted(address)}" is neither an http(s) URL nor a folder')
    return Indexes((address,))


def _local_path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path) if url.startswith("file:") else url).expanduser().absolute()


@functools.lru_cache(maxsize=256)
def _files(indexes: Indexes, name: str) -> tuple[IndexFile, ...]:
    """Object stores answer 403 for a page that they lack, so that is an error only if no index answers."""
    pages = [(f"{url.rstrip('/')}/{name}/") for url in indexes.urls] + list(indexes.find_links)
    files: list[IndexFile] = []
    refused: dict[int, _ForbiddenError] = {}
    for place, page in enumerate(pages):
        try:
            files += _read_page(page, name)
        except _ForbiddenError as error:
            refused[place] = error
    if refused and not files and all(place in refused for place in range(len(indexes.urls))):
        raise refused[min(refused)]
    return tuple(files)


def forget_listings() -> None:
    """Listings are kept for the life of the process; call this after changing an index."""
    _files.cache_clear()


def version_in(filename: str, name: str) -> Version | None:
    """The version in the file name of one of this project's wheels or sdists; None for any other file."""
    try:
        parsed = (
            parse_wheel_filename(filename) if filename.endswith(".whl") else parse_sdist_filename(filename)
        )
    except ValueError:
        return None
    is_plain = "/" not in filename and filename.isprintable()
    return parsed[1] if is_plain and parsed[0] == canonicalize_name(name) else None


def file_at(url: str, name: str, filename: str | None = None) -> IndexFile | None:
    """The project's wheel or sdist at an address, which may end in `#sha256=…`. None for any other file."""
    address, _, fragment = url.partition("#")
    filename = filename or _last_part(address)
    version = version_in(filename, name)
    return IndexFile(filename, address, version, _sha256(dict(parse_qsl(fragment)))) if version else None


def project_of(url: str) -> str | None:
    """Whose wheel or sdist the address names."""
    filename = _last_part(url.partition("#")[0])
    try:
        return (parse_wheel_filename if filename.endswith(".whl") else parse_sdist_filename)(filename)[0]
    except ValueError:
        return None


def local_wheels(wheels: Iterable[Path], name: str) -> list[IndexFile]:
    found = (file_at(wheel.absolute().as_uri(), name) for wheel in wheels)
    return [replace(file, is_in_wheelhouse=True) for file in found if file]


def _last_part(url: str) -> str:
    return unquote(url.partition("?")[0].rpartition("/")[2])


def _linked_name(url: str, text: str) -> str:
    """pip and uv go by the address. The link's text serves only where that names no file."""
    return name if (name := _last_part(url)).endswith((".whl", ".tar.gz", ".zip")) else text


def _read_page(url: str, name: str) -> list[IndexFile]:
    if "://" in url:
        check_url(url)
    if url.lower().startswith(("http://", "https://")):
        files = _remote_files(url, name)
        if not urlsplit(url).username:
            return files
        return [replace(file, url=_with_credentials(file.url, url)) for file in files]
    path = _local_path(url)
    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        return _from_html(page.read_bytes(), page.as_uri(), name)
    found = ((file, version_in(file.name, name)) for file in listed(path))
    return [IndexFile(file.name, file.as_uri(), version) for file, version in found if version]


def _from_html(page: bytes, url: str, name: str) -> list[IndexFile]:
    from pypi_simple import ProjectPage, UnsupportedRepoVersionError

    try:
        packages = ProjectPage.from_html(name, page, url).packages
    except UnsupportedRepoVersionError as error:
        raise _unreadable(url, error) from error
    return [
        IndexFile(
            filename=filename,
            url=package.url,
            version=version,
            sha256=_sha256(package.digests),
            requires_python=package.requires_python,
            yanked=package.is_yanked,
            yank_reason=package.yanked_reason,
            has_metadata=bool(package.has_metadata),
            metadata_sha256=_sha256(package.metadata_digests or {}),
        )
        for package in packages
        if (version := version_in(filename := _linked_name(package.url, package.filename), name))
    ]


def _from_json(page: bytes, url: str, name: str) -> list[IndexFile]:
    """Without pypi-simple, whose models take half a second for a page of some thousand files."""
    document = json.loads(page)
    if not (api := document.get("meta", {}).get("api-version", "1.0")).startswith("1."):
        raise ValueError(f"it speaks version {api} of the simple API")
    versions = ((entry, version_in(entry["filename"], name)) for entry in document["files"])
    return [_from_entry(entry, url, version) for entry, version in versions if version]


def _from_entry(entry: dict[str, Any], page_url: str, version: Version) -> IndexFile:
    url, yanked, uploaded = entry["url"], entry.get("yanked"), entry.get("upload-time")
    metadata = entry.get("core-metadata", entry.get("dist-info-metadata"))
    return IndexFile(
        filename=entry["filename"],
        url=(url if url.startswith("https://") else urljoin(page_url, url)).partition("#")[0],
        version=version,
        sha256=_sha256(entry.get("hashes", {})),
        requires_python=str(entry.get("requires-python") or "") or None,
        yanked=yanked not in (None, False),
        yank_reason=yanked if isinstance(yanked, str) else None,
        has_metadata=metadata not in (None, False),
        metadata_sha256=_sha256(metadata) if isinstance(metadata, dict) else None,
        size=None if entry.get("size") is None else int(entry["size"]),
        upload_time=datetime.fromisoformat(uploaded) if uploaded else None,
    )


def _sha256(digests: dict[str, str]) -> str | None:
    """It will name a folder of the cache, so anything but a real hash counts as none."""
    digest = digests.get("sha256", "").lower()
    return digest if re.fullmatch(r"[0-9a-f]{64}", digest) else None


def _remote_files(url: str, name: str) -> list[IndexFile]:
    import requests

    try:
        response = session().get(url, headers={"Accept": _ACCEPT}, timeout=TIMEOUT)
        if response.status_code == 404:
            return []
        if response.status_code == 403:
            problem = f"cannot read the index at {redacted(url)}: 403 Forbidden"
            raise _ForbiddenError(problem, "check the package's name, and your credentials for that index")
        response.raise_for_status()
        parse = _from_json if "json" in response.headers.get("Content-Type", "") else _from_html
        return parse(response.content, response.url, name)
    except (requests.RequestException, ValueError) as error:
        raise _unreadable(url, error) from error
    except (LookupError, TypeError, AttributeError) as error:
        raise _unreadable(url, ValueError("its answer is not a project page of the simple API")) from error


def _unreadable(url: str, error: Exception) -> NotReadyError:
    return NotReadyError(
        f"cannot read the index at {redacted(url)}: {cause_of(error)}",
        "check the network, and the index in your pip or uv settings",
    )


def _with_credentials(file_url: str, page_url: str) -> str:
    """A file on the index's own host needs the index's credentials; no other host may see them."""
    file, page = urlsplit(file_url), urlsplit(page_url)
    same_origin = (file.scheme, file.hostname, file.port) == (page.scheme, page.hostname, page.port)
    return urlunsplit(file._replace(netloc=page.netloc)) if same_origin else file_url
