"""Listing a project's files on simple indexes (PEP 503 and 691) and in find-links folders."""

import functools
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit, urlunsplit

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from builder.disk import listed
from builder.errors import InputError, NotReadyError
from builder.sources.download import ATTEMPTS
from builder.sources.http import TIMEOUT, cause_of, check_url, redacted, session, without_secrets
from builder.sources.index.html_page import as_document
from builder.sources.index_rules import FIRST_INDEX, UvIndex
from builder.waiting import pause, tell_once

if TYPE_CHECKING:
    import requests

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
    place: int = 0
    """Under uv's unsafe-first-match, the place of its index. An earlier place beats a newer version."""
    index: str | None = field(default=None, compare=False)
    """The index or folder that lists it, without credentials."""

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
    """Under pip's rule: all are asked, and the best version on any of them wins."""
    find_links: tuple[str, ...] = ()
    ranked: tuple[str, ...] = ()
    """uv's further indexes. They go before `urls`, as `strategy` says."""
    strategy: str = FIRST_INDEX
    pins: tuple[tuple[str, str], ...] = ()
    """A package's name, and an index that it must come from."""
    wheel_indexes: tuple[str, ...] = ()
    """These add riscv64 wheels to the versions that the package's own index lists, and no version."""
    outranked: tuple[str, ...] = ()
    """Main indexes that supply nothing, and are asked only whether they mean another package by a name."""
    described: tuple[UvIndex, ...] = ()
    """What uv's settings say of some of these addresses."""

    def files(self, name: str) -> tuple[IndexFile, ...]:
        """The project's wheels and sdists that may be used, in the order of the indexes."""
        return _files(self, canonicalize_name(name))

    def pinned_for(self, name: str) -> list[str]:
        return [url for package, url in self.pins if package == canonicalize_name(name)]

    def asked_for(self, name: str) -> str:
        """The indexes on which a package is sought, for a message."""
        asked = self.pinned_for(name) or [*self.ranked, *self.urls, *self.find_links]
        return ", ".join(map(without_secrets, asked)) or "any index: none is configured"


class _RefusedError(NotReadyError):
    """The index has answered with a status that says neither "here" nor "not here"."""

    def __init__(self, url: str, status: int, reason: str) -> None:
        hint = "check the package's name, and your credentials for that index"
        super().__init__(f"cannot read the index at {without_secrets(url)}: {status} {reason}", hint)
        self.status = status


def index_at(address: str) -> Indexes:
    """One index that the user typed: a mistake in it must not pass for an index that holds nothing."""
    is_remote = re.match(r"https?://[^/]", address)
    if not is_remote and not (address and local_path(address).is_dir()):
        raise InputError(f'"{redacted(address)}" is neither an http(s) URL nor a folder')
    return Indexes((address,))


def is_on_the_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def local_path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path) if url.startswith("file:") else url).expanduser().absolute()


@functools.lru_cache(maxsize=256)
def _files(indexes: Indexes, name: str) -> tuple[IndexFile, ...]:
    if pinned := indexes.pinned_for(name):
        files = [file for url in pinned for file in _files_on(indexes, url, name)]
        return (*files, *_further_wheels(indexes, pinned, name, files))
    files = []
    for place, url in enumerate(indexes.ranked):
        found = _files_on(indexes, url, name)
        if found and indexes.strategy == FIRST_INDEX:
            linked = _pooled(Indexes((), indexes.find_links), name)
            return (*found, *linked, *_further_wheels(indexes, [url], name, found))
        files += [replace(file, place=place) for file in found]
    pooled = _pooled(indexes, name)
    _refuse_namesake(indexes, name, pooled)
    pooled += _further_wheels(indexes, indexes.urls, name, pooled)
    if not files:
        return tuple(pooled)
    return (*files, *(replace(file, place=len(indexes.ranked)) for file in pooled))


def _files_on(indexes: Indexes, url: str, name: str) -> list[IndexFile]:
    """Under first-index a refusal is final, since this index may be the one that has the package."""
    index = next((each for each in indexes.described if each.url == url), UvIndex(url))
    ignored = set(index.ignored_statuses)
    if indexes.strategy != FIRST_INDEX:
        ignored |= {401, 403}
    try:
        return _read_page(url if index.is_flat else f"{url.rstrip('/')}/{name}/", name, without_secrets(url))
    except _RefusedError as error:
        if error.status in ignored:
            return []
        raise


def _pooled(indexes: Indexes, name: str) -> list[IndexFile]:
    """As in pip, a 403 is passed over while another index answers: object stores use it for "not here"."""
    named_by_uv = {index.url for index in indexes.described}
    files: list[IndexFile] = []
    refused: dict[str, _RefusedError] = {}
    for url in (*indexes.urls, *indexes.find_links):
        try:
            if url in indexes.urls:
                files += _files_on(indexes, url, name)
            else:
                files += _read_page(url, name, without_secrets(url))
        except _RefusedError as error:
            if error.status != 403 or url in named_by_uv:
                raise
            refused[url] = error
    if refused and not files and all(url in refused for url in indexes.urls):
        raise next(iter(refused.values()))
    for url in refused:
        tell_once(f"{without_secrets(url)} answers 403; as in pip, that counts as having no such package")
    return files


def _further_wheels(
    indexes: Indexes, asked: Sequence[str], name: str, files: Sequence[IndexFile]
) -> list[IndexFile]:
    versions = {file.version for file in files}
    others = tuple(url for url in indexes.wheel_indexes if url not in asked)
    if not versions or not others:
        return []
    try:
        offered = _pooled(Indexes(others), name)
    except _RefusedError as error:
        if error.status != 403:
            raise
        return []
    return [file for file in offered if file.version in versions and file.filename.endswith("_riscv64.whl")]


def _refuse_namesake(indexes: Indexes, name: str, files: Sequence[IndexFile]) -> None:
    """Nothing tells which of two main indexes is the private one, so neither package may win in silence."""
    versions = {file.version for file in files}
    if not versions:
        return
    for url in indexes.outranked:
        try:
            others = {file.version for file in _files_on(indexes, url, name)}
        except _RefusedError:
            raise
        except NotReadyError:  # an index that is not in use may be out of reach
            continue
        if others and not others & versions:
            raise InputError(
                f"{name} is one package on {indexes.asked_for(name)} ({max(versions)}), "
                f"and another on {without_secrets(url)} ({max(others)})",
                "pip and uv would ask different main indexes; set RVWHEELS_INDEX_URL to the right one",
            )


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


def _read_page(url: str, name: str, index: str) -> list[IndexFile]:
    if "://" in url:
        check_url(url)
    if is_on_the_web(url):
        files = _remote_files(url, name, index)
        if not urlsplit(url).username:
            return files
        return [replace(file, url=_with_credentials(file.url, url)) for file in files]
    path = local_path(url)
    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        return _from_html(page.read_bytes(), page.as_uri(), name, index)
    found = ((file, version_in(file.name, name)) for file in listed(path))
    return [IndexFile(file.name, file.as_uri(), version, index=index) for file, version in found if version]


def _from_html(page: bytes, url: str, name: str, index: str) -> list[IndexFile]:
    try:
        document = as_document(page, url)
        for entry in document["files"]:
            entry["filename"] = _linked_name(entry["url"], entry["filename"])
        return _from_document(document, url, name, index)
    except ValueError as error:
        raise _unreadable(url, error) from error


def _from_json(page: bytes, url: str, name: str, index: str) -> list[IndexFile]:
    """Without pypi-simple, whose models take half a second for a page of some thousand files."""
    return _from_document(json.loads(page), url, name, index)


def _from_document(document: dict[str, Any], url: str, name: str, index: str) -> list[IndexFile]:
    if (api := document.get("meta", {}).get("api-version", "1.0")).partition(".")[0] != "1":
        raise ValueError(f"it speaks version {api} of the simple API")
    versions = ((entry, version_in(entry["filename"], name)) for entry in document["files"])
    return [_from_entry(entry, url, version, index) for entry, version in versions if version]


def _from_entry(entry: dict[str, Any], page_url: str, version: Version, index: str) -> IndexFile:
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
        index=index,
    )


def _sha256(digests: dict[str, str]) -> str | None:
    """It will name a folder of the cache, so anything but a real hash counts as none."""
    digest = digests.get("sha256", "").lower()
    return digest if re.fullmatch(r"[0-9a-f]{64}", digest) else None


def _remote_files(url: str, name: str, index: str) -> list[IndexFile]:
    import requests

    try:
        response = _whole_page(url)
        if response.status_code == 404:
            return []
        if 400 <= response.status_code < 500:
            raise _RefusedError(url, response.status_code, response.reason)
        response.raise_for_status()
        parse = _from_json if "json" in response.headers.get("Content-Type", "") else _from_html
        return parse(response.content, response.url, name, index)
    except (requests.RequestException, ValueError) as error:
        raise _unreadable(url, error) from error
    except (LookupError, TypeError, AttributeError) as error:
        raise _unreadable(url, ValueError("its answer is not a project page of the simple API")) from error


def _whole_page(url: str) -> "requests.Response":
    """The session asks again if no answer comes. An answer that breaks off is asked for again here."""
    from requests.exceptions import ChunkedEncodingError, ContentDecodingError

    for attempt in range(1, ATTEMPTS):
        with suppress(ChunkedEncodingError, ContentDecodingError):
            return session().get(url, headers={"Accept": _ACCEPT}, timeout=TIMEOUT)
        pause(0.25 * attempt)
    return session().get(url, headers={"Accept": _ACCEPT}, timeout=TIMEOUT)


def _unreadable(url: str, error: Exception) -> NotReadyError:
    return NotReadyError(
        f"cannot read the index at {without_secrets(url)}: {cause_of(error)}",
        "check the network, and the index in your pip or uv settings",
    )


def _with_credentials(file_url: str, page_url: str) -> str:
    """A file on the index's own host needs the index's credentials; no other host may see them."""
    file, page = urlsplit(file_url), urlsplit(page_url)
    same_origin = (file.scheme, file.hostname, file.port) == (page.scheme, page.hostname, page.port)
    return urlunsplit(file._replace(netloc=page.netloc)) if same_origin else file_url
