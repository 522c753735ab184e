"""What is read from go.mod, GOPROXY, a Go binary and its modules."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from builder.containers.job_folder import JobFolder
from builder.errors import FailedError
from builder.go.licenses import linked_modules, with_go_modules
from builder.go.modules import without_direct
from builder.go.project import least_release, modules_in
from builder.go.supply import GoSupply
from builder.go.toolchains import LICENSE, Go
from builder.wheel.licenses.collected import CollectedLicenses
from tests.support.audit_wheels import packed
from tests.support.upstream import write_files


@pytest.mark.parametrize(
    ("go_mod", "expected"),
    [
        (b"module a\n\ngo 1.24\n\ntoolchain go1.26.1\n", "1.24"),
        (b"\xef\xbb\xbfmodule a\r\ngo 1.25.3 // a remark\r\n", "1.25.3"),
        (b"module a\ngo 1.27rc1\n", "1.27rc1"),
        (b"module a\n// go 1.30\nrequire go.example.test/b v1.22.0\n", "1.16"),
    ],
)
def test_the_go_line_is_the_least_release(go_mod, expected):
    assert least_release(go_mod) == Version(expected)


@given(st.binary(max_size=30), st.binary(max_size=10))
def test_any_go_mod_gives_a_release_of_go_1(before, after):
    assert least_release(before + b"\ngo 1." + after).major == 1


def test_modules_that_go_itself_ignores_are_not_fetched(tmp_path):
    folders = ("", "tools/", "vendor/a/", "testdata/", "_old/", ".git/")
    write_files(tmp_path, {f"{folder}go.mod": "go 1.20\n" for folder in folders})
    assert [module.folder for module in modules_in(tmp_path)] == [tmp_path, tmp_path / "tools"]


@pytest.mark.parametrize(
    ("proxies", "expected"),
    [
        ("http://a,direct", "http://a"),
        ("http://a|direct,http://b|http://c", "http://a|http://b|http://c"),
        ("direct", "off"),
    ],
)
def test_the_host_asks_only_the_users_proxies(proxies, expected):
    assert without_direct(proxies) == expected


def test_a_replaced_module_counts_as_its_replacement_and_a_folder_as_the_projects_own():
    listing = b"mod\tmain\t(devel)\t\ndep\ta/b\tv1.0.0\th1:x=\n"
    listing += b"dep\tc\tv2.0.0\n=>\tfork/c\tv2.0.1\th1:y=\n\n"
    listing += b"dep\td\tv0.0.0\n=>\t../d\t(devel)\t\n\nbuild\t-compiler=gc\n"
    assert list(linked_modules(listing)) == [("a/b", "a/b", "v1.0.0"), ("c", "fork/c", "v2.0.1")]


def licences_of_a_module(tmp_path, files):
    write_files(tmp_path / "go", {"VERSION": "go1.26.0\n", LICENSE: "Go's terms"})
    supply = GoSupply(Go(tmp_path / "go", "a test"), tmp_path / "proxy", ())
    folder = JobFolder.create(tmp_path / "job")
    write_files(folder.shared / "go/modules/example.test/!some@v1.0.0", files)
    binary = b"\x7fELF\xff Go buildinf:\ndep\texample.test/Some\tv1.0.0\th1:x=\n"
    wheel = packed(tmp_path, {"demo/tool": binary})
    return with_go_modules(CollectedLicenses(), supply, wheel, folder, print).texts


def test_a_modules_licence_is_found_under_its_escaped_name_and_its_code_is_left(tmp_path):
    texts = licences_of_a_module(tmp_path, {"COPYING.txt": "its terms", "license.go": "package some"})
    assert texts == {
        f"go/go-std@1.26.0/{LICENSE}": b"Go's terms",
        "go/example.test/Some@v1.0.0/COPYING.txt": b"its terms",
    }


def test_a_licence_whose_name_would_forge_metadata_is_refused(tmp_path):
    with pytest.raises(FailedError, match="Some' have names that a wheel cannot hold"):
        licences_of_a_module(tmp_path, {"LICENSE\nRequires-Dist: other": "its terms"})
