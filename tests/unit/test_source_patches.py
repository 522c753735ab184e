import difflib
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from builder.errors import FailedError, InputError
from builder.sources.patches import Patch, apply_patch, read_patches
from tests.support.upstream import TIME, Repository, names_in, write_files

OLD = "one\ntwo\n\nthree\n"
NEW = "one\n2\n\nthree\n"


def diff(old=OLD, new=NEW, names=("a/src/f.c", "b/src/f.c")):
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), *names))


def crlf(text):
    return text.replace("\n", "\r\n")


def apply(root, text):
    apply_patch(Patch("0001-fix.patch", text.encode()), root, TIME)


@pytest.mark.parametrize(
    ("patch", "old", "new"),
    [
        (f"From 0\nSubject: x\n\n---\ndiff --git a/src/f.c b/src/f.c\n{diff()}-- \n2.39\n", OLD, NEW),
        (diff(names=("src/f.c.orig\t2020-01-01 00:00:00", "src/f.c\t2020-01-02 00:00:00")), OLD, NEW),
        (diff(names=("demo-1.0.orig/src/f.c", "demo-1.0/src/f.c")), OLD, NEW),
        (diff(names=("demo-1.0/src/f.c.orig", "demo-1.0/src/f.c")), OLD, NEW),
        (diff(names=("./src/f.c", "./src/f.c")), OLD, NEW),
        ("diff --git src/f.c src/f.c\n" + diff(names=("src/f.c", "src/f.c")), OLD, NEW),
        (crlf("diff --git a/src/f.c b/src/f.c\n" + diff()), OLD, NEW),
        (crlf(diff()), crlf(OLD), crlf(NEW)),
        (diff(), crlf(OLD), crlf(NEW)),
        (diff(crlf(OLD), crlf(NEW)), crlf(OLD), crlf(NEW)),
        (diff(crlf(OLD), crlf(NEW)), OLD, NEW),
        (diff("a\r\nb\n", "a\r\nc\n"), "a\r\nb\n", "a\r\nc\n"),
        ("\ufeff" + diff().removesuffix("\n"), OLD, NEW),
        (diff().replace("\n \n", "\n\n"), crlf(OLD), crlf(NEW)),
        (diff("a\nb\n", "c\nb\n") + "\\ No newline at end of file\n", "a\r\nb", "c\r\nb"),
    ],
    ids=range(15),
)
def test_patches_apply_however_they_were_made_or_saved(tmp_path, patch, old, new):
    apply(write_files(tmp_path, {"src/f.c": old}), patch)
    assert (tmp_path / "src/f.c").read_bytes() == new.encode()
    assert names_in(tmp_path / "src") == ["f.c"]
    assert {(tmp_path / name).stat().st_mtime for name in ("", "src", "src/f.c")} == {TIME}


LINES = st.lists(
    st.sampled_from(["a", "", "-- a/x", "++ b/x", "@@ -1 +1 @@", "\\ é"]), min_size=1, max_size=12
)


@settings(max_examples=25)
@given(old=LINES, new=LINES, ending=st.sampled_from(["\n", "\r\n"]), save=st.sampled_from([str, crlf]))
def test_any_change_arrives_with_the_files_own_line_endings(tmp_path_factory, old, new, ending, save):
    assume(old != new)
    root = write_files(tmp_path_factory.mktemp("tree"), {"src/f.c": ending.join([*old, ""])})
    apply(root, save(diff("\n".join([*old, ""]), "\n".join([*new, ""]))))
    assert (root / "src/f.c").read_bytes().decode() == ending.join([*new, ""])


def test_a_tree_inside_somebodys_checkout_is_really_patched(tmp_path):
    Repository(tmp_path).commit({".gitignore": "job\n", ".gitattributes": "* text eol=crlf\n"})
    root = write_files(tmp_path / "job", {"src/f.c": OLD})
    apply(root, "diff --git a/src/f.c b/src/f.c\n" + diff())
    assert (root / "src/f.c").read_bytes() == NEW.encode()


def test_a_failing_hunk_is_named_and_nothing_changes(tmp_path):
    old = "".join(f"{number}\n" for number in range(100, 130))
    source = old.replace("125", "other")
    write_files(tmp_path, {"src/f.c": source})
    with pytest.raises(FailedError, match=r"0001-fix\.patch does not apply.*hunk 2 of src/f\.c \(@@ -23,7"):
        apply(tmp_path, diff(old, old.replace("101", "x").replace("125", "y")))
    assert (tmp_path / "src/f.c").read_text() == source


@pytest.mark.parametrize(
    ("files", "patch", "message"),
    [
        ({"src/f.c": NEW}, diff(), "is already applied"),
        ({"src/f.c": crlf(NEW)}, diff(), "is already applied"),
        ({"n": "x\n"}, diff("", "x\n", ("/dev/null", "b/n")), "is already applied"),
        ({}, diff(), r"src/f\.c: No such file"),
        ({}, "only words\n", "No valid patches"),
        ({}, "", "No valid patches"),
        ({"src/f.c": OLD}, diff()[:-12], "corrupt patch"),
    ],
    ids=range(7),
)
def test_a_patch_that_cannot_apply_says_why(tmp_path, files, patch, message):
    with pytest.raises(FailedError, match=message):
        apply(write_files(tmp_path, files), patch)


@pytest.mark.parametrize("name", ["b/../outside/new", "b/link/new", "b/.git/config", "../outside/new"])
def test_a_patch_cannot_write_outside_the_tree(tmp_path, name):
    root = write_files(tmp_path / "tree", {"a": ""})
    (tmp_path / "outside").mkdir()
    (root / "link").symlink_to("../outside")
    with pytest.raises(FailedError):
        apply(root, diff("", "x\n", ("/dev/null", name)))
    assert names_in(tmp_path / "outside") == []


def test_patches_are_found_in_name_order_however_the_folders_are_spelled(tmp_path):
    write_files(
        tmp_path / "patches/My_Demo/1.0.0", dict.fromkeys(["2.patch", "1.patch", ".x.patch", "README"], "")
    )
    found = read_patches(tmp_path / "patches", "my-demo", "1.0")
    assert [patch.label for patch in found] == [
        "patches/My_Demo/1.0.0/1.patch",
        "patches/My_Demo/1.0.0/2.patch",
    ]
    (tmp_path / "patches/my-demo/1").mkdir(parents=True)
    with pytest.raises(InputError, match="hold patches for one version"):
        read_patches(tmp_path / "patches", "my-demo", "1.0")


def state_of(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(root)): (path.read_bytes(), path.stat().st_mode & 0o100) for path in files}


BEFORE = {"src/f.c": OLD, "src/logo é.bin": "\0one", "a/f.c": OLD}
CHANGES = {
    "empty-file": lambda root: write_files(root, {"src/__init__.py": ""}),
    "new-folder": lambda root: write_files(root, {"new/g.c": NEW}),
    "folder-named-a": lambda root: write_files(root, {"a/f.c": NEW}),
    "mode": lambda root: (root / "src/f.c").chmod(0o755),
    "binary": lambda root: write_files(root, {"src/logo é.bin": "\0two"}),
    "rename": lambda root: (root / "src/f.c").rename(root / "src/g h.c"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_change_by_git_arrives_with_or_without_prefixes(tmp_path, change):
    def git(*arguments):
        command = ["git", "-C", tmp_path / "upstream", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    upstream = write_files(tmp_path / "upstream", BEFORE)
    git("init")
    git("add", ".")
    before = git("write-tree")
    CHANGES[change](upstream)
    git("add", ".")
    for flag, save in (("--no-prefix", str), ("--no-prefix", crlf), ("--src-prefix=a/", str)):
        root = write_files(tmp_path / f"{save.__name__}{len(flag)}", BEFORE)
        apply(root, save(git("diff", "--cached", "--binary", "-M", flag, before) + "\n"))
        assert state_of(root) == state_of(upstream)
    if change == "binary":
        with pytest.raises(FailedError, match="does not hold its content"):
            apply(write_files(tmp_path / "plain", BEFORE), git("diff", "--cached", before))


@pytest.mark.parametrize("link", ["patches", "patches/demo", "patches/demo/1.0"])
def test_a_patch_folder_that_cannot_be_reached_is_not_taken_for_empty(tmp_path, link):
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to("/not/mounted")
    with pytest.raises(InputError, match=f"{link}: cannot be read"):
        read_patches(tmp_path / "patches", "demo", "1.0")
