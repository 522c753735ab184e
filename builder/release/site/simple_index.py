"""The pages that installers read (PEP 503, 592, 658 and 714), and the templates of all pages."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import jinja2

from builder.errors import InputError
from builder.release.ledger import ReleasedFile
from builder.sources.http import redacted

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("builder.release.site"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["utc"] = lambda time: f"{time.isoformat()[:19]}Z"
    return environment


def render_page(template: str, **values: Any) -> bytes:
    page = _templates().get_template(template).render(values)
    # pip and uv print parts of a page, so nothing in it may steer a terminal.
    if not page.replace("\n", "").isprintable():
        page = _CONTROL.sub("\ufffd", page.replace("\r\n", "\n"))
    return page.encode(errors="replace")


def root_page(names: Iterable[str]) -> bytes:
    return render_page("simple-root.html", names=sorted(names))


def project_page(name: str, links: Mapping[str, ReleasedFile]) -> bytes:
    """`links` has each file under the address that the page gives it, which may be a relative one."""
    return render_page("simple-project.html", name=name, links=links)


def web_address(url: str, flag: str) -> str:
    """A URL that paths can be added to, without credentials or a closing slash."""
    if not re.fullmatch(r"https?://[^/\s?#][^\s?#]*", url):
        raise InputError(f'{flag}: "{redacted(url)}" is not an http or https URL without a query')
    return redacted(url).rstrip("/")
