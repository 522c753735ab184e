import html
import json
import random

import pytest

from builder.sources.index.listing import Indexes
from tests.support.upstream import web_server


def listed(page, content_type="text/html"):
    """The files, with addresses that do not depend on the server's port."""
    with web_server(lambda request: (200, {"Content-Type": content_type}, page)) as address:
        files = Indexes((f"{address}/simple",)).files("demo")
    return [vars(file) | {"url": file.url.removeprefix(address), "index": None} for file in files]


def random_entry(chance, number):
    filename = chance.choice([f"demo-{number}.tar.gz", f"demo-{number}-py3-none-any.whl"])
    digest = {"sha256": chance.randbytes(32).hex()}
    return {
        "filename": filename,
        "url": chance.choice(["", "../../files/", "/files/"]) + filename + chance.choice(["", "?a=1&b=2"]),
        "hashes": chance.choice([{}, digest, {"md5": "0" * 32}]),
        "requires-python": chance.choice([None, ">=3.11,<4"]),
        "yanked": chance.choice([None, 'it "broke" <b>, naïvely']),
        "core-metadata": chance.choice([None, True, digest]),
    }


def link_to(entry):
    def spelled(hashes):
        return "true" if hashes is True else "".join(map("=".join, hashes.items()))

    attributes = {
        "href": f"{entry['url']}#{spelled(entry['hashes'])}",
        "data-requires-python": entry["requires-python"],
        "data-yanked": entry["yanked"],
        "data-core-metadata": entry["core-metadata"] and spelled(entry["core-metadata"]),
    }
    text = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {text}>{entry['filename']}</a><br>\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_page_in_html_gives_the_same_files_as_in_json(encoding):
    chance = random.Random(encoding)
    entries = [random_entry(chance, number) for number in range(200)]
    from_json = listed(json.dumps({"files": entries}).encode(), "application/json")
    assert len(from_json) == 200
    assert listed("".join(map(link_to, entries)).encode(encoding)) == from_json


def test_a_page_as_people_write_it_is_read():
    page = b"""<HTML><HEAD><BASE HREF="../../files/"></HEAD><A NAME=top>caf\xe9</A>
        <!-- <a href="demo-0.zip">demo-0.zip</a> -->
        <A HREF=demo-1.zip DATA-YANKED>first
        <A HREF='get?id=2' data-dist-info-metadata=true> <b>demo-2.zip</b> </A> (new)"""
    assert [
        (file["filename"], file["url"], file["yanked"], file["has_metadata"]) for file in listed(page)
    ] == [
        ("demo-1.zip", "/files/demo-1.zip", True, False),
        ("demo-2.zip", "/files/get?id=2", False, True),
    ]
