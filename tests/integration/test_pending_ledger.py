"""The ledger's branch and pull request, with real git over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from builder.errors import NotReadyError
from builder.release.ledger import read_ledger
from builder.release.matrix import plan_matrix
from builder.release.pending import PendingLedger
from builder.release.yanking import set_yanked
from builder.workspace import open_workspace
from tests.support.cli import rvwheels
from tests.support.github import REPOSITORY
from tests.support.hosted_repository import LEDGER_BRANCH, HostedRepository, git
from tests.support.releases import Shop


@pytest.fixture
def hosted(tmp_path, monkeypatch):
    with HostedRepository(tmp_path) as repository:
        for name, value in repository.env.items():
            monkeypatch.setenv(name, value)
        repository.push({"farm/.gitignore": ".rvwheels/\nwheelhouse/\npublic/\n"})
        yield repository


@pytest.fixture
def checkout(hosted, tmp_path):
    """The workspace is a folder inside the repository."""
    return lambda name: Shop(hosted.clone(tmp_path / name) / "farm")


def propose(shop, version, meanwhile=lambda: None):
    shop.wheel(version=version)
    with PendingLedger(shop.workspace, print).proposing():
        meanwhile()
        shop.publish()


def yank(shop, version, reason):
    set_yanked(shop.workspace, "demo", shop.release(version=version).files, reason)


def recorded(hosted):
    versions = read_ledger(open_workspace(hosted.desk / "farm"), "demo").versions
    return {version: release.files[0].yank_reason for version, release in versions.items()}


def test_runs_that_publish_at_once_share_one_pull_request(hosted, checkout):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: propose(checkout(version), version), "1234"))
    assert len(hosted.pulls) == 1
    hosted.merge_ledger()
    assert list(recorded(hosted)) == list("1234")


@pytest.mark.parametrize("how", [{}, {"squash": True, "delete_branch": False}], ids=["merge", "squash"])
def test_a_merge_during_a_publish_drops_nothing(hosted, checkout, how):
    propose(checkout("first"), "1")
    propose(checkout("second"), "2", lambda: hosted.merge_ledger(**how))
    hosted.merge_ledger()
    assert list(recorded(hosted)) == ["1", "2"]


def test_yanks_beside_and_inside_the_pull_request_all_count(hosted, checkout):
    propose(checkout("first"), "1")
    hosted.merge_ledger()
    propose(checkout("second"), "2")
    yank(Shop(hosted.desk / "farm"), "1", "by hand")
    hosted.push()
    rvwheels("ledger", "refresh", cwd=checkout("refresh").root)
    assert git(hosted.bare, "rev-parse", f"{LEDGER_BRANCH}^") == hosted.tip()
    rvwheels("yank", "demo==2", "--reason", "pending", "--propose", cwd=checkout("yank").root)
    hosted.merge_ledger()
    assert recorded(hosted) == {"1": "by hand", "2": "pending"}

    # Taking back the only change gives the site a new commit, and the next push closes the pull request.
    commits = {hosted.tip()}
    for reason in (None, "pending"):
        shop = checkout(f"to-{reason}")
        with (ledger := PendingLedger(shop.workspace, print)).proposing():
            yank(shop, "2", reason)
        commits.add(ledger.pull().commit)
    ledger.refresh()
    assert (len(commits), hosted.pulls, hosted.tip(LEDGER_BRANCH)) == (3, [], "")


def test_a_refused_version_is_named_and_noted_while_the_others_are_proposed(hosted, checkout):
    Shop(hosted.desk / "farm").recipe(versions=["1", "2"])
    hosted.push()
    shop = checkout("run")
    shop.wheel(version="1")
    shop.wheel(version="2", copyleft_sources=[{"package": "libgpl"}])
    flags = ["--to", f"github:{REPOSITORY}", "--keep-going", "--propose", "--failures-from", "logs", "--json"]
    answer = rvwheels("publish", "demo", *flags, cwd=shop.root, expect=1).json
    assert [(each["name"], each["version"]) for each in answer["refused"]] == [("demo", "2")]
    hosted.merge_ledger()
    matrix = plan_matrix(open_workspace(hosted.desk / "farm"))
    assert (list(recorded(hosted)), matrix.jobs) == (["1"], ())
    assert "demo 2: the source of libgpl is owed" in matrix.failed[0]


def test_an_old_checkout_learns_what_was_merged_and_what_is_pending_and_nothing_else(hosted, checkout):
    old = checkout("old")
    propose(checkout("first"), "1")
    hosted.merge_ledger()
    hosted.push({"farm/other": ""})
    propose(checkout("second"), "2")
    answer = rvwheels("ledger", "pull", "--json", cwd=old.root).json
    assert answer == {"default_branch": "trunk", "pending": True, "commit": hosted.tip(LEDGER_BRANCH)}
    assert list(read_ledger(old.workspace, "demo").versions) == ["1", "2"]
    assert git(old.root, "status", "--short") == "?? packages/"


def test_a_refused_push_is_made_up_for_by_the_same_command(hosted, checkout, monkeypatch):
    shop = checkout("only")
    monkeypatch.setenv("RVWHEELS_LEDGER_TOKEN", hosted.token_for({"contents": "read"}))
    with pytest.raises(NotReadyError, match="403"):
        propose(shop, "1")
    monkeypatch.delenv("RVWHEELS_LEDGER_TOKEN")
    propose(shop, "1")
    hosted.merge_ledger()
    assert list(recorded(hosted)) == ["1"]
