import hashlib
import shutil
from contextlib import closing

import pytest
import requests

from builder.errors import FailedError, InputError, NotReadyError
from builder.release.targets.github_releases import MARKER, GitHubTarget
from builder.sources.github import GitHub, GitHubError
from tests.support.github import (
    HANG_UP,
    REPOSITORY,
    TOKEN,
    GitHubStandIn,
    Reply,
    primary_limit,
    refusal,
    secondary_limit,
)
from tests.support.releases import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def github():
    with GitHubStandIn(immutable=True, page_limit=2) as stand_in:
        yield stand_in


def publish(shop, github, token=TOKEN, **options):
    with closing(GitHubTarget(REPOSITORY, GitHub(github.url, token, sleep=lambda _seconds: None))) as target:
        return shop.publish(target, **options)


def state(github):
    return [(r["tag_name"], r["draft"], len(github.assets_of(r))) for r in github.releases.values()]


def assert_downloadable(release):
    wanted = [(file.url, file.sha256) for file in (*release.files, *release.sources)]
    wanted += [(f"{file.url}.metadata", file.metadata_sha256) for file in release.files]
    assert wanted
    for url, sha256 in wanted:
        assert hashlib.sha256(requests.get(url).content).hexdigest() == sha256, url


@pytest.mark.parametrize("digests", [True, False])
def test_a_version_becomes_one_release_and_a_second_publish_uploads_nothing(shop, github, digests):
    github.digests = digests
    shop.wheel(version="1.0+cpu", copyleft_sources=[shop.source("libgpl_1.0~rc1+dfsg.tar.gz")])
    publish(shop, github)
    assert state(github) == [("demo-v1.0+cpu", False, 3)]
    assert [request.method for request in github.writes] == ["POST"] * 4 + ["PATCH"]
    first = shop.release(version="1.0+cpu")
    assert_downloadable(first)
    for number in range(5):
        github.add_release(f"later-v{number}")
    shutil.rmtree(shop.root / "packages")
    assert set(publish(shop, github).values()) == {"unchanged"}
    assert len(github.writes) == 5
    assert shop.release(version="1.0+cpu") == first


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("fault", [Reply(502), HANG_UP], ids=["502", "hang-up"])
@pytest.mark.parametrize("position", range(7))
def test_a_failure_of_any_request_loses_and_doubles_nothing(shop, github, position, fault, after):
    shop.wheel()
    github.inject(".*", "", fault, skip=position, after=after)
    publish(shop, github)
    assert state(github) == [("demo-v1.0", False, 2)]
    assert_downloadable(shop.release())
    assert github.faults[0].times == 0


def test_half_uploaded_and_damaged_assets_and_rate_limits_are_overcome(shop, github):
    def damage(request):
        release = github.releases[int(request.path.split("/")[-2])]
        return Reply(201, github.add_asset(release, request.query["name"], request.body[::-1]))

    shop.wheel()
    for fault in (github.break_upload, primary_limit(), damage, secondary_limit(1)):
        github.inject("POST", "/assets$", fault, skip=1 if fault == github.break_upload else 0)
    github.faults.reverse()
    publish(shop, github)
    assert [fault.times for fault in github.faults] == [0] * 4
    assert_downloadable(shop.release())


def test_a_release_stays_a_draft_while_an_upload_fails(shop, github):
    shop.wheel()
    github.inject("POST", "/assets$", github.break_upload, times=5, skip=1)
    with pytest.raises(FailedError, match="cannot upload"):
        publish(shop, github)
    assert (state(github), shop.release().files) == ([("demo-v1.0", True, 1)], ())
    publish(shop, github)
    assert state(github) == [("demo-v1.0", False, 2)]


def test_its_own_draft_is_resumed_and_cleaned_and_a_persons_is_left_alone(shop, github):
    wheel = shop.wheel()
    github.add_asset(github.add_release("demo-v1.0", draft=True, body="my notes"), "notes.txt", b"mine")
    own = github.add_release("demo-v1.0", draft=True, body=MARKER)
    github.add_asset(own, wheel.name, b"an earlier build")
    github.add_asset(own, "demo-1.0-cp39-cp39-linux_riscv64.whl", b"never checked")
    github.add_release("demo-v1.0", draft=True, body=MARKER)
    publish(shop, github)
    assert state(github) == [("demo-v1.0", True, 1), ("demo-v1.0", False, 2)]
    assert github.published("demo-v1.0") is own
    assert_downloadable(shop.release())


@pytest.mark.parametrize(
    ("immutable", "expected"),
    [(False, [("demo-v1.0", False, 4)]), (True, [("demo-v1.0", False, 2), ("demo-v1.0-r2", False, 2)])],
)
def test_a_later_wheel_joins_the_release_or_a_follow_up(shop, github, immutable, expected):
    github.immutable = immutable
    shop.wheel()
    publish(shop, github)
    shop.wheel(tag="cp314-cp314")
    publish(shop, github)
    publish(shop, github)
    assert state(github) == expected
    assert_downloadable(shop.release())


def test_immutability_that_shows_only_in_a_refusal_leads_to_a_follow_up(shop, github):
    github.add_release("demo-v1.0")["immutable"] = False
    github.inject("POST", "/assets$", refusal(422, "Cannot upload assets to an immutable release."))
    github.burnt_tags.add("demo-v1.0-r2")
    shop.wheel()
    publish(shop, github)
    assert state(github) == [("demo-v1.0", False, 0), ("demo-v1.0-r3", False, 2)]


def test_a_run_that_is_overtaken_adopts_the_other_release(shop, github):
    def overtake(_request):
        other = github.add_release("demo-v1.0")
        for asset in list(github.assets.values()):
            github.add_asset(other, asset["name"], github.contents[asset["id"]])
        return refusal(422, "Validation Failed", errors=[{"code": "already_exists"}])

    shop.wheel()
    github.inject("PATCH", "", overtake)
    publish(shop, github)
    assert state(github) == [("demo-v1.0", False, 2)]
    assert_downloadable(shop.release())


def test_other_bytes_on_github_stop_every_upload(shop, github):
    shop.wheel("aaa")
    github.add_asset(github.add_release("demo-v1.0"), shop.wheel().name, b"other")
    with pytest.raises(FailedError, match="with other bytes"):
        publish(shop, github)
    assert github.writes == []


def test_a_wheel_that_github_would_rename_is_refused_before_any_upload(shop, github):
    shop.wheel("aaa")
    shop.wheel(version="1!2.0")
    with pytest.raises(InputError, match="would rename"):
        publish(shop, github)
    assert github.writes == []


def test_a_dry_run_needs_no_token_and_a_real_one_does(shop, github):
    wheel = shop.wheel()
    assert publish(shop, github, token=None, dry_run=True) == {wheel.name: "planned"}
    with pytest.raises(NotReadyError, match="needs a token"):
        publish(shop, github, token=None)
    with pytest.raises(GitHubError, match="401 Bad credentials"):
        publish(shop, github, token="wrong")
    assert github.writes == []


def test_an_old_version_is_found_among_more_releases_than_github_lists(shop, github):
    github.page_limit, github.burnt_tags = 100, {"demo-v1.0-r2"}
    first = shop.wheel()
    publish(shop, github)
    second = shop.wheel(tag="cp314-cp314")
    publish(shop, github)
    for number in range(1001):
        github.add_release(f"later-v{number}")
    shutil.rmtree(shop.root / "packages")
    third = shop.wheel(tag="cp315-cp315")
    github.requests.clear()
    assert publish(shop, github) == {
        first.name: "unchanged",
        second.name: "unchanged",
        third.name: "uploaded",
    }
    assert len(github.requests) < 40
    assert_downloadable(shop.release())


def test_a_rival_that_only_github_knows_is_refused_and_a_failed_upload_holds_up_no_other(shop, github):
    github.add_asset(github.add_release("demo-v1.0"), "demo-1.0-cp313-abi3-manylinux_2_31_riscv64.whl", b"")
    wheels = [shop.wheel(name) for name in ("aaa", "demo", "zzz")]
    github.inject("POST", "/assets$", github.break_upload, times=5)
    statuses = publish(shop, github, keep_going=True)
    assert statuses == {"aaa 1.0": "refused", "demo 1.0": "refused", wheels[2].name: "uploaded"}
