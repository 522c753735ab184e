import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from builder.errors import FailedError, InputError, NotReadyError
from builder.sources.git.checkout import submodule_url
from builder.sources.tree import Trial, fetch_sources, mirror_of, unpack_sources
from builder.workspace import open_workspace
from tests.support.upstream import (
    TIME,
    Repository,
    lay_out,
    names_in,
    pinned,
    run_git,
    web_server,
    write_files,
)

PATCH = (
    "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n--- /dev/null\n+++ b/added.txt\n@@ -0,0 +1 @@\n+x\n"
)


@pytest.fixture
def upstream(tmp_path):
    repository = Repository(tmp_path / "upstream")
    repository.commit(
        {"a.txt": "first\n", "pyproject.toml": "[project]\nname='demo'\n[tool.setuptools_scm]\n"}, "v0.9"
    )
    return repository


def from_git(commit, url="upstream", **source):
    return pinned(commit=commit, source={"git": url, **source})


def with_patch(root, text=PATCH):
    write_files(root, {"patches/demo/1.0/0001.patch": text})


def scm_version(folder, env):
    command = [sys.executable, "-m", "setuptools_scm"]
    return subprocess.check_output(command, cwd=folder, env=os.environ | env, text=True).strip()


def test_patches_do_not_change_what_git_and_setuptools_scm_report(tmp_path, upstream):
    commit = upstream.commit({"a.txt": "old\n"}, "v1.0", time=TIME + 5)
    upstream.commit({"a.txt": "later\n"}, "v2.0")
    with_patch(tmp_path)
    sources, src = lay_out(tmp_path, from_git(commit))
    assert (sources.origin.commit, sources.epoch, sources.env) == (commit, TIME + 5, {})
    shutil.rmtree(os.environ["RVWHEELS_CACHE"])
    copy = shutil.copytree(src, tmp_path / "copy")
    assert run_git(copy, "diff-index", "HEAD") == ""
    assert (copy / "a.txt").read_text() == "new\n"
    assert run_git(copy, "describe", "--dirty", "--long") == f"v1.0-0-g{commit[:7]}"
    assert run_git(copy, "log", "-1", "--format=%H %ct") == f"{commit} {TIME + 5}"
    assert run_git(copy, "rev-parse", "HEAD") == commit
    assert run_git(copy, "rev-list", "--count", "HEAD") == "2"
    assert run_git(copy, "tag").split() == ["v0.9", "v1.0"]
    assert "added.txt" in run_git(copy, "ls-files")
    assert scm_version(copy, {}) == "1.0"
    run_git(copy, "fsck")


def test_a_checkout_holds_nothing_of_the_host(tmp_path, upstream, monkeypatch):
    write_files(
        tmp_path,
        {
            "template/hooks/post-checkout": "",
            "config": f"[core]\nautocrlf=true\n[init]\ntemplateDir={tmp_path}/template\n",
        },
    )
    (upstream.path / "run").touch(0o755)
    commit = upstream.commit({"a.txt": "old\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    before = os.umask(0o077)
    try:
        _, src = lay_out(tmp_path, from_git(commit))
    finally:
        os.umask(before)
    assert (src / "a.txt").read_bytes() == b"old\n"
    found = [
        (stat.S_IMODE(path.stat().st_mode), path.stat().st_mtime)
        for path in (src, src / "run", src / "a.txt")
    ]
    assert found == [(0o755, TIME), (0o755, TIME), (0o644, TIME)]
    assert names_in(src / ".git") == ["HEAD", "config", "index", "objects", "refs"]
    for path in filter(os.path.isfile, src.rglob("*")):
        assert path.stat().st_mode & 0o004
        assert bytes(tmp_path.parent) not in path.read_bytes()


def test_an_untagged_commit_gets_the_recipes_version_even_after_upstream_tags_it(tmp_path, upstream):
    commit = upstream.commit()
    first, src = lay_out(tmp_path, from_git(commit))
    assert scm_version(src, first.env) == "1.0"
    upstream.git("tag", "-a", "v7", "-m", "late")
    mirror_of("upstream", open_workspace(tmp_path)).update()
    second, again = lay_out(tmp_path, from_git(commit), into="again")
    assert second.env == first.env
    assert run_git(again, "describe") == run_git(src, "describe") == f"v0.9-1-g{commit[:7]}"


def test_of_several_tags_on_the_commit_only_the_versions_own_stays(tmp_path, upstream):
    commit = upstream.commit(tag="v1.0")
    upstream.git("tag", "-a", "v1.0.1", "-m", "same code", time=TIME + 9)
    assert run_git(lay_out(tmp_path, from_git(commit))[1], "describe") == "v1.0"


def test_a_cached_commit_needs_no_upstream(tmp_path, upstream):
    old = upstream.git("rev-parse", "HEAD")
    recipe = from_git(upstream.commit({"a.txt": "old\n"}))
    lay_out(tmp_path, recipe)
    shutil.rmtree(upstream.path)
    assert (lay_out(tmp_path, recipe, into="again")[1] / "a.txt").read_text() == "old\n"
    assert (lay_out(tmp_path, from_git(old), into="older")[1] / "a.txt").read_text() == "first\n"


def test_builds_can_fetch_one_repository_at_once(tmp_path, upstream):
    recipe = from_git(upstream.commit({"a.txt": "old\n"}))
    with ThreadPoolExecutor() as pool:
        trees = list(pool.map(lambda name: lay_out(tmp_path, recipe, into=name)[1], "abcd"))
    assert [(tree / "a.txt").read_text() for tree in trees] == ["old\n"] * 4


def test_submodules_and_resources_are_checked_out_and_patched_unseen(tmp_path, upstream):
    inner, library = Repository(tmp_path / "inner"), Repository(tmp_path / "library")
    library.add_submodule("deep", "../inner", inner.commit({"leaf": "1\n"}))
    library_commit = library.commit({"a.txt": "old\n"})
    upstream.add_submodule("third party/lib", "../library", library_commit)
    commit = upstream.commit(tag="v1.0")
    with_patch(
        tmp_path, "--- a/third party/lib/a.txt\t\n+++ b/third party/lib/a.txt\t\n@@ -1 +1 @@\n-old\n+new\n"
    )
    resources = {"lib": {"git": "library", "commit": library_commit}}
    recipe = pinned(commit=commit, source={"git": "upstream", "submodules": True}, resources=resources)
    _, src = lay_out(tmp_path, recipe)
    assert (src / "third party/lib/a.txt").read_text() == "new\n"
    assert (src / "third party/lib/deep/leaf").is_file()
    run_git(src, "submodule", "update", "--init", "--recursive")
    assert run_git(src, "status", "--porcelain") == ""
    assert run_git(src, "describe", "--dirty") == "v1.0"
    assert (src / "../resources/lib/a.txt").read_text() == "old\n"
    assert names_in(src / "../resources/lib/deep") == []


@pytest.mark.parametrize(
    ("parent", "url", "expected"),
    [
        ("https://example.org/a/b.git", "../c.git", "https://example.org/a/c.git"),
        ("https://example.org/a/b/", "../../../../c", "https://example.org/c"),
        ("git@example.org:a/b.git", "../c.git", "git@example.org:a/c.git"),
        ("https://example.org/a", "git@example.org:c", "git@example.org:c"),
    ],
)
def test_submodule_addresses_are_resolved_as_git_does(parent, url, expected):
    assert submodule_url(parent, url) == expected


@pytest.mark.parametrize("url", ["/home/me/private", "file:///home/me/private", "ext::true", "-u", "private"])
def test_a_remote_repositorys_submodule_must_be_on_a_server(url):
    with pytest.raises(InputError, match="not on a server"):
        submodule_url("https://example.org/a", url)


def test_instead_of_is_honoured_and_credentials_are_not_stored(tmp_path, upstream, monkeypatch):
    write_files(tmp_path, {"config": f'[url "{tmp_path}/"]\ninsteadOf = http://me:secret@127.0.0.1:1/\n'})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    sources, _ = lay_out(tmp_path, from_git(upstream.commit(), "http://me:secret@127.0.0.1:1/upstream"))
    assert sources.origin.url == "http://127.0.0.1:1/upstream"
    cache = open_workspace(tmp_path).cache
    assert not any(b"secret" in path.read_bytes() for path in cache.rglob("*") if path.is_file())


@pytest.mark.parametrize(("status", "cause"), [(401, "prompts disabled"), (404, "not found"), (503, "503")])
def test_an_unreachable_repository_gives_the_cause_and_never_prompts(tmp_path, monkeypatch, status, cause):
    write_files(tmp_path, {"ask": f"#!/bin/sh\ntouch {tmp_path}/asked\n"}).joinpath("ask").chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(tmp_path / "ask"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    with (
        web_server(lambda request: (status, {"WWW-Authenticate": "Basic"}, b"")) as address,
        pytest.raises(NotReadyError, match=f"cannot reach the repository {address}/x: .*{cause}"),
    ):
        lay_out(tmp_path, from_git("1" * 40, f"{address}/x"))
    assert not (tmp_path / "asked").exists()


def test_a_wrong_pin_is_bad_input(tmp_path, upstream):
    with pytest.raises(InputError, match=f'has no commit, branch or tag "{"1" * 40}"'):
        lay_out(tmp_path, from_git("1" * 40))
    with pytest.raises(InputError, match="is a tag") as refusal:
        lay_out(tmp_path, from_git(upstream.git("rev-parse", "v0.9")))
    assert upstream.git("rev-parse", "HEAD") in refusal.value.hint


def test_a_shallow_upstream_works(tmp_path, upstream):
    commit = upstream.commit({"a.txt": "old\n"}, "v1.0")
    run_git(tmp_path, "clone", "-q", "--depth=1", upstream.path.as_uri(), "shallow")
    assert run_git(lay_out(tmp_path, from_git(commit, "shallow"))[1], "describe") == "v1.0"
    assert run_git(lay_out(tmp_path, pinned(source={"path": "shallow"}), into="b")[1], "describe") == "v1.0"


def test_trials_follow_branches_and_pull_requests(tmp_path, upstream):
    recipe = from_git(upstream.git("rev-parse", "HEAD"))
    workspace = open_workspace(tmp_path)
    for _ in range(2):
        tip = upstream.commit()
        for ref in ("main", "HEAD", tip[:8]):
            sources = fetch_sources(recipe, workspace, Trial(ref=ref))
            assert (sources.origin.commit, sources.env) == (tip, {})
    upstream.git("checkout", "-q", "--detach")
    for number, namespace in enumerate(("pull", "merge-requests"), 1):
        upstream.git(
            "update-ref", f"refs/{namespace}/{number}/head", proposed := upstream.commit({"p": namespace})
        )
        assert fetch_sources(recipe, workspace, Trial(pr=number)).origin.commit == proposed
    upstream.git("update-ref", "refs/pull/4/head", unmerged := upstream.commit({"p": "on no branch"}))
    assert fetch_sources(from_git(unmerged), workspace).origin.commit == unmerged
    for trial in (Trial(pr=3), Trial(ref="absent"), Trial(ref="--all"), Trial(ref="a:b"), Trial(ref="")):
        with pytest.raises(InputError):
            fetch_sources(recipe, workspace, trial)


def test_only_a_trial_skips_a_patch_that_upstream_has_taken(tmp_path, upstream):
    recipe = from_git(upstream.commit({"a.txt": "new\n", "added.txt": "x\n"}))
    with_patch(tmp_path)
    with pytest.raises(FailedError, match="already applied"):
        lay_out(tmp_path, recipe)
    log = []
    lay_out(tmp_path, recipe, Trial(ref="main"), into="trial", log=log.append)
    assert log == ["skipped patches/demo/1.0/0001.patch: this code already has it"]


def test_first_parents_leave_out_merged_branches(tmp_path, upstream):
    upstream.git("checkout", "-q", "-b", "side")
    upstream.commit({"side": ""})
    upstream.git("checkout", "-q", "main")
    first = upstream.commit({"b": ""}, time=TIME + 1)
    upstream.git("merge", "-q", "side", "-m", "merge side", time=TIME + 2)
    mirror = mirror_of("upstream", open_workspace(tmp_path))
    found = [(commit.id, commit.time, commit.subject) for commit in mirror.first_parents("v0.9", "main")]
    assert found == [(first, TIME + 1, "change b"), (mirror.resolve("main"), TIME + 2, "merge side")]
    with pytest.raises(InputError, match="not an ancestor"):
        mirror.first_parents("main", "v0.9")


def test_a_folder_is_identified_by_its_content_without_ignored_files(tmp_path):
    folder = write_files(tmp_path / "demo", {".gitignore": "*.o\n", "a.c": "1", "sub/b.c": "2"})
    recipe, workspace = pinned(source={"path": "demo"}), open_workspace(tmp_path)
    seen = [fetch_sources(recipe, workspace).origin]
    write_files(folder, {"sub/b.o": ""})
    os.utime(folder / "a.c", (5, 5))
    around = Repository(tmp_path)
    for ignored in ("", "demo\n"):
        write_files(around.path, {".gitignore": ignored})
        assert fetch_sources(recipe, workspace).origin == seen[0]
    for change in (lambda a: a.write_text("3"), lambda a: a.chmod(0o755), lambda a: a.rename(folder / "c.c")):
        change(folder / "a.c")
        seen.append(fetch_sources(recipe, workspace).origin)
    assert len({origin.sha256 for origin in seen}) == 4
    _, src = lay_out(tmp_path, recipe)
    assert sorted(path.name for path in src.rglob("*")) == [".gitignore", "b.c", "c.c", "sub"]


def test_a_workspace_that_is_its_own_source_leaves_out_what_builds_write(tmp_path):
    write_files(tmp_path, {"a.c": "", "wheelhouse/x.whl": "", ".rvwheels/runs/log": ""})
    assert names_in(lay_out(tmp_path, pinned(source={"path": "."}))[1]) == ["a.c"]


def test_a_local_checkout_keeps_its_commit_and_its_uncommitted_changes(tmp_path, upstream):
    commit = upstream.commit({"a.txt": "old\n"}, "v1.0")
    upstream.git("worktree", "add", "-q", "--detach", "../work")
    with_patch(tmp_path)
    trial = Trial(source=tmp_path / "work")
    sources, src = lay_out(tmp_path, pinned(sha256="0" * 64), trial)
    assert (sources.origin.commit, run_git(src, "describe", "--dirty")) == (commit, "v1.0")
    (tmp_path / "work/pyproject.toml").unlink()
    _, src = lay_out(tmp_path, pinned(sha256="0" * 64), trial, into="dirty")
    assert run_git(src, "describe", "--dirty") == "v1.0-dirty"


def test_a_folder_that_changes_after_it_was_hashed_is_refused(tmp_path):
    write_files(tmp_path, {"demo/a": "1"})
    sources = fetch_sources(pinned(source={"path": "demo"}), open_workspace(tmp_path))
    write_files(tmp_path, {"demo/a": "2"})
    with pytest.raises(InputError, match="changed while"):
        unpack_sources(sources, tmp_path / "src", tmp_path / "resources")


def test_a_folder_must_exist_hold_files_and_keep_its_links_inside(tmp_path):
    recipe = pinned(source={"path": "demo"})
    with pytest.raises(InputError, match="not a folder"):
        lay_out(tmp_path, recipe)
    (tmp_path / "demo").mkdir()
    with pytest.raises(InputError, match="holds no files"):
        lay_out(tmp_path, recipe)
    (tmp_path / "demo/link").symlink_to("../other")
    with pytest.raises(InputError, match="leaves the source folder"):
        lay_out(tmp_path, recipe)
