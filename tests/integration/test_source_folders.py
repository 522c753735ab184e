"""A folder as a source: which files a build gets, the order of their times, and what git says of the copy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.errors import InputError
from builder.sources.file_times import CHECKED_OUT, Written, ranks_of
from builder.sources.folder import read_folder
from builder.sources.layout import EARLIEST
from tests.support.upstream import TIME, Repository, lay_out, pinned, run_git, write_files

GENERATED = {"Makefile": "limit.h: limit.txt\n\tcp $< $@\n", "limit.h": "1", "limit.txt": "1"}
HOST_PROGRAM = Path(sys.executable).resolve().read_bytes()[:18] + b"\x3e\0"
RISCV_PROGRAM = HOST_PROGRAM[:18] + b"\xf3\0"


@pytest.fixture
def checkout(tmp_path):
    return Repository(tmp_path / "project")


@pytest.fixture
def copy_of(tmp_path_factory):
    def copy_of(folder, **source):
        recipe = pinned(source={"path": str(folder), **source})
        return lay_out(tmp_path_factory.mktemp("workspace"), recipe)[1]

    return copy_of


def files_of(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return {str(path) for path in found if path.parts[0] != ".git"}


def made(folder):
    subprocess.run(["make", "--silent", "-C", folder], check=True)
    return (folder / "limit.h").read_text()


def age(path, seconds):
    time = path.stat().st_mtime - seconds
    os.utime(path, (time, time))


def clone(checkout, name):
    run_git(checkout.path.parent, "clone", "-q", checkout.path, name)
    return checkout.path.with_name(name)


@pytest.mark.parametrize("edit", ["uncommitted", "committed", "in a clone", "ignored output", "no git"])
def test_make_generates_again_what_is_older_than_its_source(checkout, copy_of, edit):
    folder = checkout.path
    checkout.commit(GENERATED | ({".gitignore": "limit.h"} if edit == "ignored output" else {}))
    if edit == "in a clone":
        folder = clone(checkout, "clone")
    if edit in ("ignored output", "no git"):
        age(folder / "limit.h", 5)
    write_files(folder, {"limit.txt": "2"})
    if edit == "no git":
        shutil.rmtree(folder / ".git")
    elif edit != "uncommitted":
        run_git(folder, "commit", "-qam", "edit")
    copy = copy_of(folder)
    times = {(copy / name).stat().st_mtime for name in files_of(copy)}
    assert all(EARLIEST <= time <= TIME for time in times)
    assert (copy / "limit.h").read_text() == "1"
    assert made(copy) == "2"


def test_a_newer_generated_file_stands_and_another_order_is_another_state(checkout, copy_of):
    checkout.commit(GENERATED | {"limit.h": "by hand"})
    age(checkout.path / "limit.txt", 60)
    before = read_folder(checkout.path)
    assert made(copy_of(checkout.path)) == "by hand"
    age(checkout.path / "limit.txt", 60)
    assert read_folder(checkout.path).state == before.state
    age(checkout.path / "limit.h", 600)
    after = read_folder(checkout.path)
    assert after.sha256 == before.sha256 and after.state != before.state
    assert made(copy_of(checkout.path)) == "1"


def test_all_clones_of_a_commit_are_the_same_source(checkout, copy_of):
    checkout.commit({f"{number % 7}/{number}": "x" * 5000 for number in range(400)})
    checkout.commit(GENERATED)
    first, second = clone(checkout, "first"), clone(checkout, "second")
    for place, name in enumerate(run_git(second, "ls-files").split()):  # as on a slow disk
        os.utime(second / name, (TIME + place / 4, TIME + place / 4))
    assert read_folder(first).state == read_folder(second).state
    copy = copy_of(second)
    assert {(copy / name).stat().st_mtime for name in files_of(copy)} == {TIME}


def test_a_patched_file_is_the_newest(tmp_path):
    folder = write_files(tmp_path / "project", GENERATED | {"limit.txt": "1\n"})
    age(folder / "Makefile", 9)
    age(folder / "limit.txt", 5)
    write_files(
        tmp_path, {"patches/demo/1.0/1.patch": "--- a/limit.txt\n+++ b/limit.txt\n@@ -1 +1 @@\n-1\n+2\n"}
    )
    assert made(lay_out(tmp_path, pinned(source={"path": "project"}))[1]) == "2\n"


@given(st.lists(st.tuples(st.integers(0, 3 * 10**9), st.sampled_from([CHECKED_OUT, 1, 2])), max_size=8))
def test_ranks_never_reverse_two_times_and_ignore_the_clock(writes):
    files = [Written(str(number), time, change) for number, (time, change) in enumerate(writes)]
    ranks = ranks_of(files)
    assert all(ranks[a.name] <= ranks[b.name] for a in files for b in files if a.time < b.time)
    assert ranks == ranks_of(Written(file.name, file.time + 12345, file.change) for file in reversed(files))


DATA = {
    "pkg/static/index.html": "",
    "pkg/static/.vite/manifest.json": "",
    "pkg/static/build/lib/app.js": "",
    "pkg/static/node_modules/x/x.js": "",
    "pkg/_version.py": "",
    "pkg/bin/tool": RISCV_PROGRAM,
    "dist/bundle.js": "",
    "build/generated/table.h": "",
    "native/configure": "",
}
LEFTOVERS = {
    ".env": "TOKEN=1",
    "pkg/.env.local": "TOKEN=1",
    "pkg/_m.cpython-313-x86_64-linux-gnu.so": "",
    "pkg/__pycache__/a.pyc": "",
    "pkg/libcore.so.1": HOST_PROGRAM,
    "native/libcore.a": b"!<arch>\n" + b" " * 60 + HOST_PROGRAM,
    "native/config.status": "",
    "native/config.h": "",
    "native/Makefile": "",
    "build/lib.linux-x86_64-cpython-313/pkg/old.py": "",
    "build/lib/pkg/old.py": "",
    "cmake-out/CMakeCache.txt": "",
    "cmake-out/config.h": "",
    "target/release/build/x/output": "",
    "dist/pkg-1.0.tar.gz": "",
    "pkg.egg-info/SOURCES.txt": "",
    "my-env/pyvenv.cfg": "",
    "my-env/lib/six.py": "",
    "node_modules/x/x.js": "",
    "out/.gitignore": "*",
    "earlier/a-1-py3-none-any.whl": "",
    "earlier/a-1-py3-none-any.whl.record.json": "",
    "inner/.rvwheels/runs/log": "",
    "build.log": "",
}
TRACKED = dict.fromkeys(("pyproject.toml", "Cargo.toml", "pkg/__init__.py", "native/config.h.in"), "")


def test_ignored_data_is_in_the_build_and_leftovers_change_nothing(checkout, copy_of):
    checkout.commit(TRACKED | {"tests/host.o": HOST_PROGRAM, "tests/.env": ""}, "v1")
    tracked = files_of(checkout.path)
    write_files(checkout.path, DATA | {".git/info/exclude": "*"})
    before = read_folder(checkout.path)
    write_files(checkout.path, LEFTOVERS)
    (checkout.path / "pkg/libcore.so").symlink_to("libcore.so.1")
    (checkout.path / "result").symlink_to(checkout.path.parent)
    assert read_folder(checkout.path) == before
    copy = copy_of(checkout.path)
    assert files_of(copy) == tracked | set(DATA)
    assert run_git(copy, "status", "--porcelain") == ""


def test_a_folder_without_git_may_hold_an_environment_and_build_output(tmp_path, copy_of):
    folder = write_files(tmp_path / "project", {"setup.py": "", "build/lib.linux-x86_64/old.py": ""})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    write_files(folder, {"native/CMakeLists.txt": "", "native/CMakeCache.txt": ""})
    assert files_of(copy_of(folder)) == {"setup.py", "native/CMakeLists.txt"}


def with_line_endings(checkout, settings):
    write_files(settings.parent, {settings.name: "[core]\nautocrlf = true\n"})
    (checkout.path / "a.txt").unlink()
    checkout.git("-c", "core.autocrlf=true", "checkout", "a.txt")
    assert (checkout.path / "a.txt").read_bytes() == b"a\r\n"


def with_attributes(checkout, _):
    write_files(checkout.path, {".git/info/attributes": "*.txt text eol=crlf"})
    (checkout.path / "a.txt").unlink()
    checkout.git("checkout", "a.txt")


def without_modes(checkout, _):
    checkout.git("config", "core.fileMode", "false")
    (checkout.path / "a.txt").chmod(0o755)


def without_links(checkout, _):
    checkout.git("config", "core.symlinks", "false")
    (checkout.path / "link").unlink()
    checkout.git("checkout", "link")


def with_a_filter(checkout, _):
    write_files(checkout.path, {".git/info/attributes": "a.txt filter=upper"})
    checkout.git("config", "filter.upper.smudge", "tr a-z A-Z")
    checkout.git("config", "filter.upper.clean", "tr A-Z a-z")
    checkout.git("config", "filter.upper.required", "true")
    (checkout.path / "a.txt").unlink()
    checkout.git("checkout", "a.txt")


def sparse(checkout, _):
    checkout.git("sparse-checkout", "set", "--no-cone", "/*", "!/a.txt")


def with_own_ignore_file(checkout, settings):
    ignore = settings.with_name("ignore")
    write_files(settings.parent, {settings.name: f"[core]\nexcludesFile = {ignore}\n", "ignore": "notes*"})
    write_files(checkout.path, {"notes [1].txt": ""})


@pytest.mark.parametrize(
    "arrange",
    [
        with_line_endings,
        with_attributes,
        without_modes,
        without_links,
        with_a_filter,
        sparse,
        with_own_ignore_file,
    ],
)
def test_a_clean_tag_stays_clean_and_an_edit_does_not(checkout, copy_of, tmp_path, monkeypatch, arrange):
    (checkout.path / "link").symlink_to("a.txt")
    checkout.commit({"a.txt": "a\n", "b.txt": "b\n"}, "v1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    arrange(checkout, tmp_path / "settings")
    copy = copy_of(checkout.path)
    on_a_worker = copy_of(copy)
    for each in (copy, on_a_worker):
        assert (run_git(each, "describe", "--dirty"), run_git(each, "status", "--porcelain")) == ("v1", "")
    write_files(checkout.path, {"b.txt": "c\n"})
    assert run_git(copy_of(checkout.path), "describe", "--dirty") == "v1-dirty"


def test_a_file_that_was_added_but_not_committed_is_tracked_in_the_copy(checkout, copy_of):
    checkout.commit({"a": ""})
    write_files(checkout.path, {"added": "", "other": ""})
    checkout.git("add", "added")
    assert run_git(copy_of(checkout.path), "ls-files").split() == ["a", "added"]


def test_no_command_that_a_repository_names_is_run(checkout, copy_of, tmp_path):
    checkout.commit({"a": "1", "b": "1", ".gitattributes": "a filter=x=y\nb filter=z diff=z\n"})
    command = f"touch {tmp_path}/ran; cat"
    for key in ("filter.x=y.clean", "filter.z.process", "diff.z.textconv", "core.fsmonitor", "core.pager"):
        checkout.git("config", key, command)
    hook = write_files(checkout.path / ".git/hooks", {"post-index-change": f"#!/bin/sh\n{command}"})
    (hook / "post-index-change").chmod(0o755)
    write_files(checkout.path, {"a": "2", "b": "2"})
    index = (checkout.path / ".git/index").read_bytes()
    assert (copy_of(checkout.path) / "a").read_text() == "2"
    assert not (tmp_path / "ran").exists()
    assert (checkout.path / ".git/index").read_bytes() == index


def test_outside_the_workdir_only_tracked_files_are_taken(checkout, copy_of):
    checkout.commit({"python/setup.py": "", "common/a.h": "", ".gitignore": "*.key\n*.html"})
    write_files(checkout.path, {"private.key": "", "common/notes": "", "python/page.html": ""})
    copy = copy_of(checkout.path, workdir="python")
    assert files_of(copy) == {"python/setup.py", "python/page.html", "common/a.h", ".gitignore"}


def test_a_copy_is_the_same_source_again_as_a_worker_needs(checkout):
    library = Repository(checkout.path / "library")
    library.commit({"a.c": "", "a.log": ""})
    checkout.commit(GENERATED | {".gitignore": "*.html\n*.log"})
    write_files(checkout.path, {"page.html": "", "limit.txt": "2"})
    here = read_folder(checkout.path)
    here.unpack(copy := checkout.path.with_name("copy"))
    there = read_folder(copy)
    assert (there.sha256, there.state) == (here.sha256, here.state)


@pytest.mark.parametrize("has_git", [False, True])
def test_a_link_to_the_licence_above_the_folder_is_followed(tmp_path, copy_of, has_git):
    write_files(tmp_path, {"LICENSE": "terms", "README.md": "about", "project/setup.py": ""})
    for name in ("LICENSE", "README.md"):
        (tmp_path / "project" / name).symlink_to(f"../{name}")
    if has_git:
        Repository(tmp_path / "project").commit(tag="v1")
    copy = copy_of(tmp_path / "project")
    assert [(copy / name).read_text() for name in ("LICENSE", "README.md")] == ["terms", "about"]
    assert not has_git or run_git(copy, "describe", "--dirty") == "v1"


@pytest.mark.parametrize("target", ["../private", "../other/LICENSE", "../README", "../../COPYING", ".."])
def test_no_other_file_outside_the_folder_is_read(tmp_path, copy_of, target):
    secret = dict.fromkeys(("up/private", "up/other/LICENSE", "up/README"), "secret")
    folder = write_files(tmp_path, secret | {"up/project/setup.py": ""}) / "up/project"
    (tmp_path / "COPYING").symlink_to("up/private")
    (folder / "LICENSE").symlink_to(target)
    with pytest.raises(InputError, match="leaves the source folder"):
        copy_of(folder)
    Repository(folder).commit()
    assert (copy_of(folder) / "LICENSE").readlink() == Path(target)
