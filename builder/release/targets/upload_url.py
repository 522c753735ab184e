"""An upload URL, through twine and with twine's credentials.

Servers disagree on how they answer a repeated upload, and none says where it put the file. So their simple
index is read before and after: it tells what is there, under which hash, and at which address.
"""

import argparse
import base64
import configparser
import functools
import hashlib
import html
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from urllib.parse import urljoin, urlsplit

import requests
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    ProjectPage,
    UnsupportedRepoVersionError,
)
from twine import utils as twine_utils
from twine.exceptions import TwineException
from twine.package import PackageFile
from twine.repository import Repository
from twine.settings import Settings

from builder.errors import FailedError, InputError, NotReadyError
from builder.release.targets.target import LocalFile, PublicFile, VersionFiles, refuse_other_bytes
from builder.sources.adapters import Patience, WatchingAdapter
from builder.sources.http import TIMEOUT, cause_of, redacted, session, without_secrets
from builder.waiting import pause

PAUSES = (0.25, 0.75, 2.0, 5.0)
"""Between tries. An index behind a cache lists a new file only after a while."""
MAX_REDIRECTS = 5
CREDENTIALS_HINT = "set TWINE_USERNAME and TWINE_PASSWORD, or use ~/.pypirc or a keyring"


class UploadTarget:
    holds_sources = False

    def __init__(self, url: str, index_url: str | None = None) -> None:
        # twine logs what servers say, which may repeat a password.
        logging.getLogger("twine").handlers = [logging.NullHandler()]
        logging.getLogger("twine").propagate = False
        self.label = redacted(url)
        self._settings = _twine_settings(url)
        self._indexes = [index_url] if index_url else _indexes_of(self.label)
        self._secrets: set[str] = set()
        self._repository: Repository | None = None

    def find(self, batch: VersionFiles) -> dict[str, PublicFile]:
        for item in batch.items:
            _package_of(item)
        names = {item.filename for item in batch.items}
        with self._reading_the_index():
            return {f.filename: self._stored(f) for f in self._listed(batch) if f.filename in names}

    def wheel_names(self, batch: VersionFiles) -> list[str]:
        with self._reading_the_index():
            return batch.of_this_version(file.filename for file in self._listed(batch) if not file.is_yanked)

    @contextmanager
    def _reading_the_index(self) -> Iterator[None]:
        try:
            yield
        except (requests.RequestException, ValueError, UnsupportedRepoVersionError) as error:
            raise NotReadyError(
                f"cannot read the index of {self.label}: {self._scrubbed(cause_of(error))}",
                f"check the address and --index-url; for a private index, {CREDENTIALS_HINT}",
            ) from None

    def check_credentials(self) -> None:
        self._connection()

    def put(self, batch: VersionFiles) -> dict[str, PublicFile]:
        present = self.find(batch)
        refuse_other_bytes(batch, present, self.label)
        missing = [item for item in batch.items if item.filename not in present]
        for item in missing:
            self._upload(VersionFiles(batch.name, batch.version, (item,)))
        for seconds in (0, *PAUSES) if missing else ():
            pause(seconds)
            if len(present := self.find(batch)) == len(batch.items):
                break
        refuse_other_bytes(batch, present, self.label)
        if len(present) < len(batch.items):
            raise FailedError(
                f"{self.label} took the wheels of {batch.name} {batch.version}, but "
                f"{' and '.join(map(redacted, self._indexes))} does not list them",
                "run the command again in a while, or name the server's simple index with --index-url",
            )
        return present

    def close(self) -> None:
        if self._repository:
            self._repository.close()

    def _connection(self) -> Repository:
        if self._repository is None:
            try:
                self._repository = self._settings.create_repository()
            except (TwineException, requests.RequestException) as error:
                message = f"no credentials for {self.label}: {str(error).splitlines()[0]}"
                raise NotReadyError(self._scrubbed(message), CREDENTIALS_HINT) from None
            adapters = self._repository.session.adapters
            for prefix, adapter in list(adapters.items()):
                adapters[prefix] = WatchingAdapter(adapter)
            login = f"{self._settings.username}:{self._settings.password}"
            self._secrets |= {self._settings.password or "", base64.b64encode(login.encode()).decode()}
        return self._repository

    def _upload(self, batch: VersionFiles) -> None:
        [item] = batch.items
        package = _package_of(item)
        if package.sha2_digest != item.sha256:
            raise FailedError(f"{item.path} changed while it was being published", "run the command again")
        patience = Patience()
        for seconds in (*PAUSES[:3], None):
            response = None
            try:
                with redirect_stdout(io.StringIO()):
                    response = self._connection().upload(package, max_redirects=1)
            except requests.RequestException as error:
                status, said = None, cause_of(error)
            else:
                if 200 <= response.status_code < 300:
                    return
                status, said = response.status_code, self._explanation(response)
            # The file may have arrived although its answer did not, or have come from another run.
            if status not in (401, 403) and (present := self.find(batch)):
                refuse_other_bytes(batch, present, self.label)
                return
            if seconds is None or (status is not None and status < 500 and status != 429):
                hint = (
                    CREDENTIALS_HINT if status in (401, 403) else "a second run uploads only what is missing"
                )
                raise FailedError(f"{self.label} did not take {item.filename}: {self._scrubbed(said)}", hint)
            self._wait(patience, response, seconds)

    def _wait(self, patience: Patience, refusal: requests.Response | None, seconds: float) -> None:
        if refusal is None:
            pause(seconds)
            return
        try:
            patience.wait_after(refusal, seconds)
        except requests.RequestException as error:
            raise NotReadyError(f"{self.label}: {error}") from None

    def _explanation(self, response: requests.Response) -> str:
        """Scrubbed before it is cut, or half a password could remain."""
        text = html.unescape(re.sub(r"(?is)<head.*?</head>|<[^<>]*>", " ", self._scrubbed(response.text)))
        return f"{response.status_code} {response.reason}: {' '.join(self._scrubbed(text).split())[:400]}"

    def _listed(self, batch: VersionFiles) -> list[DistributionPackage]:
        for index in self._indexes:
            url = f"{index.rstrip('/')}/{batch.name}/"
            for _ in range(MAX_REDIRECTS):
                response = self._get(url, accept=ACCEPT_JSON_PREFERRED, follow=False)
                following = urljoin(url, response.headers.get("Location", ""))
                # pypiserver and GitLab forward a project that they lack to the public index.
                if not response.is_redirect or _origin(following) != _origin(url):
                    break
                url = following
            if response.is_redirect:
                return []
            if response.status_code != 404:
                response.raise_for_status()
                return ProjectPage.from_response(response, batch.name).packages
        return []

    def _stored(self, file: DistributionPackage) -> PublicFile:
        sha256 = file.digests.get("sha256")
        if sha256 is None:
            hasher = hashlib.sha256()
            with self._get(file.url, accept="*/*", follow=True) as response:
                response.raise_for_status()
                for chunk in response.iter_content(1 << 16):
                    hasher.update(chunk)
            sha256 = hasher.hexdigest()
        metadata_sha256 = (file.metadata_digests or {}).get("sha256")
        return PublicFile(
            without_secrets(file.url).partition("#")[0], sha256.lower(), file.upload_time, metadata_sha256
        )

    def _get(self, url: str, accept: str, follow: bool) -> requests.Response:
        """The upload's credentials go to the upload's own origin alone."""
        return session().get(
            url,
            headers={"Accept": accept, "Cache-Control": "max-age=0"},
            auth=self._login if _origin(url) == _origin(self.label) else None,
            verify=self._settings.cacert or True,
            cert=self._settings.client_cert,
            allow_redirects=follow,
            stream=follow,
            timeout=TIMEOUT,
        )

    @functools.cached_property
    def _login(self) -> tuple[str, str] | None:
        try:
            self._connection()
        except NotReadyError:  # a dry run reads a public index without any
            return None
        return self._settings.username or "", self._settings.password or ""

    def _scrubbed(self, text: str) -> str:
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return redacted(text)


def _twine_settings(url: str) -> Settings:
    """twine's own parser reads its variables. Given a URL it ignores ~/.pypirc, so name the section."""
    parser = argparse.ArgumentParser()
    Settings.register_argparse_arguments(parser)
    try:
        _origin(url)
        options = parser.parse_args(["--non-interactive", "--disable-progress-bar"])
        # An unset secret arrives as an empty variable, which would stand in the way of trusted publishing.
        options.username, options.password = options.username or None, options.password or None
        sections = twine_utils.get_config(options.config_file)
        named = [
            name for name, s in sections.items() if (s.get("repository") or "").rstrip("/") == url.rstrip("/")
        ]
        options.repository, options.repository_url = (named[0], None) if named else ("", url)
        return Settings.from_argparse(options)
    except configparser.Error:
        raise InputError("~/.pypirc is not a valid INI file") from None
    except (TwineException, ValueError):
        raise InputError(f'"{redacted(url)}" is not an upload URL that twine accepts') from None


def _indexes_of(url: str) -> list[str]:
    """PyPI's index has a host of its own. devpi's is at +simple, and the others' at simple."""
    base = url.rstrip("/")
    if base == twine_utils.DEFAULT_REPOSITORY.rstrip("/"):
        return [PYPI_SIMPLE_ENDPOINT]
    return [f"{base.removesuffix('/legacy')}/{name}/" for name in ("simple", "+simple")]


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port


@functools.cache
def _package_of(item: LocalFile) -> PackageFile:
    try:
        return PackageFile.from_filename(str(item.path), comment=None)
    except TwineException as error:
        raise InputError(f"{item.path}: twine refuses it: {error}") from error
