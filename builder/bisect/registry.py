"""The dated tags of an image in an OCI registry, read anonymously."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from builder.errors import InputError, NotReadyError
from builder.sources.http import TIMEOUT, cause_of, session

_DATED = re.compile(r"(\d{4})([.-]?)(\d\d)\2(\d\d)(?:[-._](\d{1,9}\b)?[\w.-]*)?", re.ASCII)
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


@dataclass(frozen=True, order=True)
class DatedTag:
    day: date
    serial: int
    """Unpadded in the tag, so the registry's own order puts -10 before -2."""
    name: str


def dated_tags(names: Iterable[str]) -> list[DatedTag]:
    """Those that start with a date, oldest first."""
    found = set()
    for match in filter(None, map(_DATED.fullmatch, names)):
        try:
            day = date(int(match[1]), int(match[3]), int(match[4]))
        except ValueError:
            continue
        found.add(DatedTag(day, int(match[5] or 0), match[0]))
    return sorted(found)


def repository_of(reference: str) -> str:
    return re.sub(r":[^/:]*$", "", reference.partition("@")[0])


def names_a_registry(reference: str) -> bool:
    """Plain `localhost` is the engine's own storage."""
    host, _, name = repository_of(reference).partition("/")
    return bool(name) and ("." in host or ":" in host)


class Registry:
    def __init__(self, reference: str) -> None:
        self.repository = repository_of(reference)
        if not names_a_registry(reference):
            raise InputError(
                f"{self.repository} names no registry, so it has no dated tags",
                "write --registry HOST/NAME, or list the images with --images",
            )
        host, _, name = self.repository.partition("/")
        scheme = "http" if host.partition(":")[0] in ("localhost", "127.0.0.1") else "https"
        self._base = f"{scheme}://{host}/v2/{name}/"
        self._authorization: dict[str, str] = {}

    def images(self, since: date | None = None, until: date | None = None) -> list[str]:
        tags = dated_tags(self._tags())
        wanted = [tag for tag in tags if (since or date.min) <= tag.day <= (until or date.max)]
        return [f"{self.repository}:{tag.name}" for tag in wanted]

    def images_between(self, old_digest: str, new_digest: str) -> list[str]:
        """The dated images after the one and before the other; none unless both have a dated tag."""
        images = self.images()
        end = None
        for index in reversed(range(len(images))):
            digest = self._digest(images[index].rpartition(":")[2])
            if digest == new_digest:
                end = index
            elif digest == old_digest:
                return images[index + 1 : end or 0]
        return []

    def _digest(self, tag: str) -> str | None:
        return self._ask("HEAD", f"{self._base}manifests/{tag}").headers.get("Docker-Content-Digest")

    def _tags(self) -> Iterator[str]:
        url, seen = f"{self._base}tags/list?n=1000", set()
        while True:
            seen.add(url)
            response = self._ask("GET", url)
            if response.status_code == 404:
                raise InputError(f"the registry has no image {self.repository}", "check --registry")
            document = self._document(response)
            if "tags" not in document or not isinstance(document["tags"] or [], list):
                raise self._problem("its answer is not a list of tags")
            yield from map(str, document["tags"] or [])
            if "next" not in response.links:
                return
            url = urljoin(url, response.links["next"]["url"])
            if url in seen or urlsplit(url)[:2] != urlsplit(self._base)[:2]:
                raise self._problem("its link to the next page leads back, or to another server")

    def _ask(self, method: str, url: str) -> requests.Response:
        def send() -> requests.Response:
            accept = ", ".join(_MANIFESTS) if method == "HEAD" else "application/json"
            return session().request(
                method, url, headers={"Accept": accept, **self._authorization}, timeout=TIMEOUT
            )

        try:
            response = send()
            if response.status_code == 401:  # also when the last token has run out
                self._fetch_token(response.headers.get("WWW-Authenticate", ""))
                response = send()
        except requests.RequestException as error:
            raise self._problem(cause_of(error)) from error
        if not response.ok and response.status_code != 404:
            raise self._problem(f"HTTP {response.status_code}")
        return response

    def _fetch_token(self, challenge: str) -> None:
        given = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer ") or "realm" not in given:
            raise self._problem("it asks for a login")
        wanted = {name: given[name] for name in ("service", "scope") if name in given}
        response = session().get(given["realm"], params=wanted, timeout=TIMEOUT)
        document = self._document(response) if response.ok else {}
        if not (token := document.get("token") or document.get("access_token")):
            raise self._problem("it gives no token without a login")
        self._authorization = {"Authorization": f"Bearer {token}"}

    def _document(self, response: requests.Response) -> dict[str, Any]:
        try:
            document = response.json()
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise self._problem("its answer is not a JSON object")
        return document

    def _problem(self, cause: str) -> NotReadyError:
        return NotReadyError(
            f"cannot list the tags of {self.repository}: {cause}", "--images A,B,… needs no listing"
        )
