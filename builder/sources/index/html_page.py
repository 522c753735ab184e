"""A project's page in HTML (PEP 503), put into the shape of its page in JSON (PEP 691)."""

import json
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urljoin


def as_document(page: bytes, url: str) -> dict[str, Any]:
    """A file's `filename` is the text of its link. pypi-simple's parser is too slow for large pages."""
    parser = _PageParser()
    parser.feed(page.decode(json.detect_encoding(page), "replace"))
    parser.close()
    for file in parser.files:
        file["filename"] = file["filename"].strip()
        if parser.base:
            file["url"] = urljoin(urljoin(url, parser.base), file["url"])
    return {"meta": parser.meta, "files": parser.files}


class _PageParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base: str | None = None
        self.meta: dict[str, str] = {}
        self.files: list[dict[str, Any]] = []
        self._is_in_link = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "a" and "href" in attributes:
            self.files.append(_entry_of(attributes))
            self._is_in_link = True
        elif tag == "base" and self.base is None:
            self.base = attributes.get("href")
        elif tag == "meta" and attributes.get("name") == "pypi:repository-version":
            self.meta.setdefault("api-version", attributes.get("content", "1.0"))

    def handle_data(self, data: str) -> None:
        if self._is_in_link:
            self.files[-1]["filename"] += data

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._is_in_link = False


def _entry_of(link: dict[str, str]) -> dict[str, Any]:
    url, _, fragment = link["href"].partition("#")
    metadata = link.get("data-core-metadata", link.get("data-dist-info-metadata", ""))
    return {
        "filename": "",
        "url": url,
        "hashes": _hashes_in(fragment),
        "requires-python": link.get("data-requires-python"),
        "yanked": link.get("data-yanked"),
        "core-metadata": _hashes_in(metadata) or metadata.lower() == "true",
    }


def _hashes_in(text: str) -> dict[str, str]:
    algorithm, _, digest = text.partition("=")
    return {algorithm: digest} if digest else {}
