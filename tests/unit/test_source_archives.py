import io
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import zipfile

import pytest

from builder.errors import InputError
from builder.sources.download import HashMismatchError
from builder.sources.index.listing import Indexes
from builder.sources.index.sdist import recipe_from_index
from builder.sources.index.upstream import release_of
from builder.sources.tree import Trial
from builder.spec import Spec
from tests.support.upstream import (
    TIME,
    FolderIndex,
    lay_out,
    member,
    names_in,
    pinned,
    sha256,
    tarball,
    web_server,
)


@pytest.fixture
def index(tmp_path, monkeypatch):
    index = FolderIndex(tmp_path / "index")
    monkeypatch.setenv("RVWHEELS_INDEX_URL", index.url)
    return index


def unpacked(root, content, filename="demo-1.0.tar.gz"):
    (root / filename).write_bytes(content)
    return lay_out(root, pinned(source={"url": filename}, sha256=sha256(content)))


def link(name, target, kind=tarfile.SYMTYPE):
    return member(name, type=kind, linkname=target)


def zipped(*entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text, mode in entries:
            info = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            info.external_attr = mode << 16
            archive.writestr(info, text)
    return buffer.getvalue()


def test_modes_ignore_the_umask_and_times_are_the_archives(tmp_path):
    content = tarball(
        member("top/read-only", mode=0o400, mtime=TIME - 50),
        member("top/bin/tool", mode=0o4700),
        member("top/locked", type=tarfile.DIRTYPE, mode=0, mtime=TIME + 99),
        member("top/pipe", type=tarfile.FIFOTYPE),
    )
    before = os.umask(0o077)
    try:
        sources, src = unpacked(tmp_path, content)
    finally:
        os.umask(before)
    found = {
        path.name: (stat.S_IMODE(path.stat().st_mode), path.stat().st_mtime)
        for path in [src, *src.rglob("*")]
    }
    assert found == {"read-only": (0o644, TIME - 50)} | dict.fromkeys(
        ("src", "bin", "tool", "locked"), (0o755, TIME)
    )
    assert sources.epoch == TIME


def test_epoch_is_never_before_1980(tmp_path):
    assert unpacked(tmp_path, tarball(member("top/a", mtime=0)))[0].epoch >= 315_532_800


def test_several_top_entries_are_all_kept(tmp_path):
    _, src = unpacked(tmp_path, tarball(member("./one/a"), member("./b")))
    assert names_in(src) == ["b", "one"]


def test_links_inside_the_tree_survive(tmp_path):
    members = member("top/a", "text"), link("top/d/soft", "../a"), link("top/hard", "top/a", tarfile.LNKTYPE)
    _, src = unpacked(tmp_path, tarball(*members))
    assert (src / "d/soft").is_symlink()
    assert (src / "d/soft").read_text() == (src / "hard").read_text() == "text"


@pytest.mark.parametrize(
    "members",
    [
        lambda outside: [member("top/../../../../outside/new")],
        lambda outside: [member(f"{outside}/new")],
        lambda outside: [link("top/link", str(outside))],
        lambda outside: [link("top/link", "../top/a")],
        lambda outside: [link("top/link", str(outside)), member("top/link/new")],
        lambda outside: [link("top/here", "."), link("top/up", "here/..")],
        lambda outside: [link("top/hard", f"{outside}/old", tarfile.LNKTYPE)],
        lambda outside: [link("top/l", str(outside)), link("top/hard", "top/l/old", tarfile.LNKTYPE)],
    ],
)
def test_nothing_in_an_archive_leaves_its_folder(tmp_path, members):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "old").touch()
    with pytest.raises(InputError, match=r"demo-1\.0\.tar\.gz cannot be unpacked"):
        unpacked(tmp_path, tarball(member("top/a"), *members(outside)))
    assert names_in(outside) == ["old"]
    assert names_in(tmp_path / "job") == []


def test_zip_keeps_execute_bits_links_and_times_as_utc(tmp_path):
    content = zipped(("top/run", "x", 0o100755), ("top/link", "run", 0o120777), ("top/plain", "", 0))
    sources, src = unpacked(tmp_path, content, "demo.zip")
    assert [stat.S_IMODE((src / name).stat().st_mode) for name in ("run", "plain")] == [0o755, 0o644]
    assert str((src / "link").readlink()) == "run"
    assert sources.epoch == 1_577_836_800


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>sign in</html>", tarball(member("top/a", bytes(range(256)) * 900))[:600], b"PK\x03\x04cut"],
    ids=["empty", "html", "cut tar", "cut zip"],
)
def test_a_damaged_archive_is_named(tmp_path, content):
    with pytest.raises(InputError, match=r"demo-1\.0\.tar\.gz cannot be unpacked: it is not a whole"):
        unpacked(tmp_path, content)


def test_resources_are_unpacked_or_copied_under_their_keys(tmp_path, index):
    files = {"lib.tgz": tarball(member("lib-2/x.h")), "table.dat": b"1 2", "tool.jar": zipped(("a", "", 0))}
    resources = {}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        resources[name.split(".")[0]] = {"url": name, "sha256": sha256(content)}
    sources, src = lay_out(tmp_path, pinned(sha256=index.add_sdist("demo", "1.0"), resources=resources))
    folder = src.parent / "resources"
    assert {str(path.relative_to(folder)) for path in folder.glob("*/*")} == {
        "lib/x.h",
        "table/table.dat",
        "tool/tool.jar",
    }
    assert sources.resources["table"].sha256 == sha256(b"1 2")


def test_an_origin_holds_no_credentials(tmp_path):
    content = tarball(member("top/a"))
    with web_server(lambda request: (200, {}, content)) as address:
        url = address.replace("//", "//me:secret@") + "/demo-{version}.tar.gz?token=secret"
        sources, _ = lay_out(tmp_path, pinned(source={"url": url}, sha256=sha256(content)))
    assert sources.origin.url == f"{address}/demo-1.0.tar.gz"
    assert "secret" not in repr(sources)


def test_a_missing_subdir_is_named(tmp_path, index):
    with pytest.raises(InputError, match='no folder "python"'):
        lay_out(tmp_path, pinned(sha256=index.add_sdist("demo", "1.0"), source={"subdir": "python"}))


def test_a_wrong_sha256_shows_both_hashes(tmp_path, index):
    actual = index.add_sdist("demo", "1.0")
    with pytest.raises(HashMismatchError, match=f"(?s){'0' * 64}.*{actual}"):
        lay_out(tmp_path, pinned(sha256="0" * 64))


def test_the_pin_chooses_among_the_sdists_of_a_version(tmp_path, index):
    index.add_sdist("demo", "1.0", with_hash=False)
    pin = index.add("demo", "demo-1.0.zip", zipped(("top/from-zip", "", 0)), with_hash=False)
    assert names_in(lay_out(tmp_path, pinned(sha256=pin))[1]) == ["from-zip"]


def test_an_sdist_is_found_on_the_recipes_extra_index(tmp_path, index):
    extra = FolderIndex(tmp_path / "extra")
    pin = extra.add_sdist("demo", "1.0")
    with pytest.raises(InputError, match=r"demo 1\.0 has no sdist"):
        lay_out(tmp_path, pinned(sha256=pin))
    assert lay_out(tmp_path, pinned(sha256=pin, **{"extra-indexes": [extra.url]}))[0].origin.sha256 == pin


def test_a_cached_sdist_needs_no_index_and_no_heavy_import(tmp_path, index):
    pin = index.add_sdist("demo", "1.0")
    first, _ = lay_out(tmp_path, pinned(sha256=pin))
    shutil.rmtree(index.path)
    script = f"""
import sys, pathlib
from builder.sources.tree import PinnedRecipe, fetch_sources
from builder.workspace import open_workspace
recipe = PinnedRecipe(name="demo", version="1.0", sha256="{pin}")
print(fetch_sources(recipe, open_workspace(pathlib.Path(sys.argv[1]))))
print(sorted({{"requests", "pypi_simple", "filelock"}} & sys.modules.keys()))
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.splitlines() == [str(first), "[]"]


@pytest.mark.parametrize("trial", [Trial(ref="main"), Trial(pr=7)])
def test_refs_and_pull_requests_need_a_git_source(tmp_path, trial):
    with pytest.raises(InputError, match=f"{trial} needs a git source"):
        lay_out(tmp_path, pinned(sha256="0" * 64), trial)


def test_trials_exclude_each_other():
    with pytest.raises(InputError, match="--ref main and --pr 7 exclude each other"):
        Trial(ref="main", pr=7)
    assert not Trial()


@pytest.mark.parametrize(
    ("glob", "expected"),
    [(None, ["1.10"]), ("1.*", ["1.9", "1.10"]), ("1.11", ["1.11"]), ("2.*", ["2.0rc1"]), ("1.9.0", ["1.9"])],
)
def test_a_package_without_a_recipe_is_pinned_from_the_index(index, glob, expected):
    pins = {
        version: index.add_sdist("demo", version, with_hash=version != "1.10")
        for version in ("1.10", "1.9", "2.0rc1")
    }
    pins["1.11"] = index.add_sdist("demo", "1.11", attributes="data-yanked")
    index.add("demo", "demo-1.12-cp313-cp313-win_amd64.whl")
    recipes = recipe_from_index(Spec("demo", glob), Indexes((index.url,)))
    assert [(recipe.version, recipe.sha256) for recipe in recipes] == [
        (each, pins[each]) for each in expected
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "no package"), ("binary", "publishes no sdist"), ("early", "only yanked or pre")],
)
def test_a_package_that_cannot_be_pinned_says_why(index, name, message):
    index.add("binary", "binary-1-cp313-cp313-win_amd64.whl")
    index.add_sdist("early", "1a1")
    with pytest.raises(InputError, match=message):
        recipe_from_index(Spec(name), Indexes((index.url,)))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ([], False),
        (["py2.py3-none-any"], True),
        (["py3-none-any", "cp313-cp313-win32"], False),
        (["py3-none-win32"], False),
    ],
)
def test_no_build_is_needed_only_if_every_wheel_is_pure(index, tags, expected):
    index.add_sdist("demo", "1.0")
    index.add("demo", "demo-0.9-cp313-cp313-win32.whl")
    for tag in tags:
        index.add("demo", f"demo-1.0-{tag}.whl")
    assert release_of(Indexes((index.url,)), "demo", "1.0").needs_no_build is expected
