import shutil
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import pytest

from builder.errors import InputError
from builder.release.ledger import Ledger, Release, ReleasedFile, update_ledger
from builder.release.site.pages import write_site
from builder.release.site.wheel_facts import summary_of
from builder.release.targets.folder import FolderTarget
from builder.release.yanking import select_files, set_yanked
from builder.sources.index.listing import Indexes, forget_listings
from builder.spec import parse_spec
from builder.wheel.project_facts import project_links, stated_license
from tests.support.releases import Shop

HOSTILE = "\"'><img src=x onerror=alert(1)>{{ 7 * 7 }}"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def render(shop, base_url=None):
    write_site(shop.workspace, shop.root / "site", "Wheels", base_url)
    return shop.root / "site"


def reasons(folder):
    forget_listings()
    return [file.yank_reason for file in Indexes((f"{folder}/simple",)).files("demo")]


def yank(shop, spec, reason, pattern="*", folder=None):
    files = select_files(shop.workspace, parse_spec(spec), pattern)
    set_yanked(shop.workspace, "demo", files, reason, folder)


def test_a_package_page_shows_its_facts_and_every_link_leads_somewhere(shop):
    shop.recipe(versions=["1.0+cpu"], more="notes: Built without the GUI.")
    (shop.root / "patches/demo/1.0+cpu").mkdir(parents=True)
    (shop.root / "patches/demo/1.0+cpu/01 #fix.patch").write_text("diff")
    inputs = {"recipe": {"license": "Zlib"}, "patches": [{"filename": "01 #fix.patch", "sha256": "0"}]}
    shop.wheel(version="1.0+cpu", tag="cp313-abi3", inputs=inputs, copyleft_sources=[shop.source()])
    shop.publish()
    site = render(shop, "https://example.org/wheels")
    shutil.rmtree(shop.public)
    page = Page(site / "packages/demo/index.html")
    command = "pip install demo --prefer-binary --extra-index-url https://example.org/wheels/simple/"
    for fact in (
        command,
        "Built without the GUI.",
        "Zlib",
        "01 #fix.patch",
        "Version3.133.143.15\n",
        "libgpl_1.0",
    ):
        assert fact in page.text
    assert "../../patches/demo/1.0%2Bcpu/01%20%23fix.patch.txt" in page.links
    for path in site.rglob("*.html"):
        for link in map(urlsplit, Page(path).links):
            is_local = not link.scheme and (path.parent / unquote(link.path)).exists()
            assert is_local or link.scheme == "data" or link.geturl() == "https://spdx.org/licenses/Zlib.html"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ("License-Expression: MIT OR Zlib\nLicense: other", "MIT OR Zlib"),
        ("License: Apache License 2.0", "Apache-2.0"),
        (
            "License: " + "text " * 99 + "\nClassifier: License :: OSI Approved :: GNU Affero GPL v3",
            "GNU Affero GPL v3",
        ),
        ("License: BSD", "BSD"),
        ("License: UNKNOWN", None),
    ],
)
def test_the_licence_is_read_from_whichever_field_has_it(fields, named):
    assert stated_license(f"Name: demo\n{fields}\n".encode()) == named


def test_only_web_addresses_without_credentials_become_links():
    urls = [
        "Docs, https://a.test/d",
        "Homepage, https://a.test",
        "Source, javascript:x",
        "Code, https://u:p@a.test",
    ]
    metadata = "".join(f"Project-URL: {url}\n" for url in [*urls, "Repository, https://a.test/git"])
    assert project_links(metadata.encode()) == {"Project": "https://a.test", "Source": "https://a.test/git"}


def test_package_text_stays_text(shop):
    file = ReleasedFile(
        filename="demo-1.0-py3-none-any.whl",
        url=f"https://example.org/{HOSTILE}",
        requires_python=HOSTILE,
        yank_reason=HOSTILE,
    )
    texts = dict.fromkeys(("license", "comment", "warning"), HOSTILE)
    release = Release(files=[file], patches=[HOSTILE], sources_withheld={HOSTILE: HOSTILE}, **texts)
    ledger = Ledger(name="demo", source_code="javascript:alert(1)", versions={"1.0": release}, **texts)
    update_ledger(shop.workspace, "demo", lambda _old: ledger)
    site = render(shop)
    for page in map(Page, site.rglob("*.html")):
        assert "img" not in page.tags
        assert not [link for link in page.links if link.startswith("javascript")]
    assert HOSTILE in Page(site / "packages/demo/index.html").text
    assert reasons(site) == [HOSTILE]
    assert "metadata" not in (site / "simple/demo/index.html").read_text()


def test_a_package_without_files_has_a_page_but_no_place_in_the_simple_index(shop):
    update_ledger(shop.workspace, "demo", lambda ledger: ledger.with_release("1.0", Release(warning="A CVE")))
    site = render(shop)
    assert "A CVE" in Page(site / "packages/demo/index.html").text
    assert not (site / "simple/demo").exists()


def test_a_second_rendering_removes_only_its_own_stale_files(shop):
    shop.wheel()
    shop.publish()
    site = render(shop)
    (site / "CNAME").write_text("wheels.example.org")
    (shop.root / "packages/demo.yaml").unlink()
    render(shop)
    assert not list(site.rglob("demo*"))
    assert (site / "CNAME").exists()


def test_a_file_of_someone_else_is_not_overwritten(shop):
    (shop.root / "site").mkdir()
    (shop.root / "site/index.html").write_text("mine")
    with pytest.raises(InputError, match="was not written by"):
        render(shop)
    assert [path.read_text() for path in (shop.root / "site").iterdir()] == ["mine"]


def test_a_local_file_that_is_gone_is_an_error(shop):
    shop.wheel()
    shop.publish()
    shutil.rmtree(shop.public)
    with pytest.raises(InputError, match=r"packages/demo.yaml: .*\.whl is missing"):
        render(shop)


def test_a_yank_reaches_the_folder_and_the_site_and_outlasts_a_publish(shop):
    shop.wheel()
    shop.wheel(tag="cp314-cp314")
    shop.publish()
    yank(shop, "demo==1.0", "crashes", "*-cp314-*")
    shop.publish(relink=True)
    shop.publish(FolderTarget(shop.root / "mirror"))
    assert reasons(shop.public) == reasons(render(shop)) == reasons(shop.root / "mirror") == [None, "crashes"]
    yank(shop, "demo==1.*", None, folder=FolderTarget(shop.root / "mirror"))
    assert reasons(shop.public) == reasons(render(shop)) == reasons(shop.root / "mirror") == [None, None]


@pytest.mark.parametrize(
    ("spec", "pattern", "said"),
    [
        ("demo", "*", "say which versions"),
        ("demo==2", "*", "matches no version"),
        ("other==1", "*", "matches no released package"),
        ("demo==1", "*cp39*", "matches no file"),
    ],
)
def test_a_yank_must_name_something_released(shop, spec, pattern, said):
    shop.wheel()
    shop.publish()
    with pytest.raises(InputError, match=said):
        yank(shop, spec, "", pattern)
    assert reasons(shop.public) == [None]


def release(shop, *files, name="demo"):
    ledger = Ledger(name=name, versions={"1.0": Release(files=files)})
    update_ledger(shop.workspace, name, lambda _old: ledger)


def wheel(tags="cp313-cp313", **fields):
    filename = f"demo-1.0-{tags}-manylinux_2_39_riscv64.manylinux_2_31_riscv64.whl"
    return ReleasedFile(filename=filename, url=f"https://example.org/{filename}", **fields)


@pytest.mark.parametrize(
    ("tags", "requires", "said"),
    [
        ("cp313-cp313", ">=3.8", "CPython 3.13"),
        ("2-cp314-cp314t", ">=3.8", "CPython 3.14 free-threaded"),
        ("cp39-abi3", ">=3.8", "CPython 3.9 or newer"),
        ("cp39-abi3", ">=3.11", "CPython 3.9 or newer, within >=3.11"),
        ("py3-none", ">=3.8", "Python >=3.8"),
        ("py3-none", None, "any Python 3"),
    ],
)
def test_a_wheel_says_where_it_runs_by_its_own_tags(tags, requires, said):
    assert summary_of(wheel(tags, requires_python=requires)) == f"{said} · glibc 2.31 or newer"


def test_how_wheels_were_built_is_said_once_and_what_differs_names_its_wheels(shop):
    library = {"filename": "libyaml-0.so.2", "package": "libyaml", "version": "0.2.5", "license": "MIT"}
    shared = {"image": "debian", "compiler": "emulated", "bundled": [library], "test_script": True}
    odd = {
        "differences": [{"kind": "module", "message": HOSTILE}],
        "waived": {"isa-baseline": "checked first"},
    }
    tested = [
        {"python": "cp313", "cpu": "sifive-u54", "suite": {"passed": 7, "not_run": 2}, "notes": ["odd"]}
    ]
    release(shop, wheel(build=shared | {"tested": tested}), wheel("cp314-cp314t", build=shared | odd))
    page = Page(render(shop) / "packages/demo/index.html")
    text = " ".join(page.text.split())
    for fact in (
        "in the image debian with the image's compiler under QEMU Tested",
        "imports and a test script, in a fresh container on an emulated rv64gc CPU cp313",
        "Bundles libyaml-0.so.2: MIT from libyaml 0.2.5",
        "the project's suite: 7 passed, 0 excused, 2 not run cp313",
        "note: odd cp313",
        "not known whether it was compared cp313",
        f"this one {HOSTILE} cp314t",
        "Audit exceptions none cp313",
        "isa-baseline: checked first cp314t",
    ):
        assert text.count(fact) == 1, text
    assert "img" not in page.tags


def test_no_control_character_of_a_yank_reason_reaches_a_page(shop):
    release(shop, wheel(yank_reason="bad\x1b[2J\x9b\u202e\r\nWARNING:\tforged\x07"))
    site = render(shop)
    assert reasons(site) == ["bad\ufffd[2J\ufffd\ufffd WARNING: forged\ufffd"]
    assert all("".join(page.read_text().split()).isprintable() for page in site.rglob("*.html"))


def test_a_broken_ledger_or_a_missing_folder_leaves_the_site_as_it_was(shop):
    release(shop, wheel())
    site = render(shop)
    before = {path: path.is_file() and path.read_bytes() for path in site.rglob("*")}
    release(shop, wheel(yank_reason="changed"))
    (shop.root / "packages/zebra.yaml").write_text("{")
    with pytest.raises(InputError, match=r"zebra\.yaml"):
        render(shop)
    shutil.rmtree(shop.root / "packages")
    with pytest.raises(InputError, match="every package would be taken off"):
        render(shop)
    assert {path: path.is_file() and path.read_bytes() for path in site.rglob("*")} == before


def test_a_broken_recipe_is_named_and_holds_up_no_yank(shop):
    release(shop, wheel(yank_reason="crashes"))
    shop.recipe(more="nots: A slip.")
    (line,) = write_site(shop.workspace, shop.root / "site", "Wheels", None)
    assert line.problem.startswith('recipes/demo.yaml:3: unknown field "nots"')
    assert reasons(shop.root / "site") == ["crashes"]
