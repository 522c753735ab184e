"""The links of a Markdown page, resolved as GitHub does."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark").enable("table")


def broken_links(page):
    """The relative links of the page whose file or heading does not exist."""
    return [link for link in _links(page) if not _resolves(page, urlsplit(link))]


def _links(page):
    for block in _MARKDOWN.parse(page.read_text()):
        for token in block.children or ():
            if link := token.attrGet("href") or token.attrGet("src"):
                yield link


def _resolves(page, link):
    if link.scheme:
        return True
    target = page.parent / unquote(link.path) if link.path else page
    if link.fragment and target.suffix == ".md":
        return target.is_file() and unquote(link.fragment) in _anchors(target)
    return target.exists()


def _anchors(page):
    tokens, seen = _MARKDOWN.parse(page.read_text()), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            text = "".join(part.content for part in tokens[index + 1].children)
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1
