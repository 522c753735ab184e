import shutil
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import pytest

from builder.errors import InputError
from builder.release.ledger import Ledger, Release, ReleasedFile, update_ledger
from builder.release.site.pages import write_site
from builder.release.targets.folder import FolderTarget
from builder.release.yanking import select_files, set_yanked
from builder.sources.index.listing import Indexes, forget_listings
from builder.spec import parse_spec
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
        "Version3.133.14\n",
        "libgpl_1.0",
    ):
        assert fact in page.text
    assert "../../patches/demo/1.0%2Bcpu/01%20%23fix.patch.txt" in page.links
    for path in site.rglob("*.html"):
        for link in map(urlsplit, Page(path).links):
            assert link.scheme == "data" or (not link.scheme and (path.parent / unquote(link.path)).exists())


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
