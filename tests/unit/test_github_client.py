import pytest

from builder.errors import InputError
from builder.sources.github import GitHub, GitHubError, check_repository
from tests.support.github import (
    HANG_UP,
    REPO,
    TOKEN,
    GitHubStandIn,
    Reply,
    primary_limit,
    refusal,
    secondary_limit,
)


@pytest.fixture
def server():
    with GitHubStandIn(page_limit=2) as stand_in:
        yield stand_in


@pytest.fixture
def waits():
    return []


@pytest.fixture
def client(server, waits):
    with GitHub(server.url, TOKEN, sleep=waits.append) as github:
        yield github


def test_a_listing_is_followed_over_its_pages(server, client):
    for number in range(5):
        server.add_release(f"v{number}")
    assert len({release["tag_name"] for release in client.pages(f"{REPO}/releases")}) == 5


def test_each_kind_of_rate_limit_is_waited_out(server, client, waits):
    for limit in (secondary_limit(), secondary_limit(7, status=429), primary_limit(600)):
        server.inject("POST", "/releases", limit)
    client.call("POST", f"{REPO}/releases", json={"tag_name": "v1"})
    assert waits == [60, 7, pytest.approx(600, abs=60)]
    assert len(server.releases) == 1


def test_a_limit_that_never_lifts_ends_in_an_error(server, client):
    server.inject("GET", "", secondary_limit(1), times=100)
    with pytest.raises(GitHubError, match="rate limit"):
        client.get(REPO)


def test_a_refusal_that_is_no_limit_is_not_retried_and_hides_the_token(server, client, waits):
    server.inject("GET", "", refusal(403, f"{TOKEN} may not"))
    with pytest.raises(GitHubError, match=r"403 \*\*\* may not") as raised:
        client.get(REPO)
    assert (raised.value.status, waits) == (403, [])


def test_reads_are_retried_but_a_post_is_not(server, client):
    server.inject("GET", "", Reply(502))
    server.inject("GET|POST", "", HANG_UP)
    assert client.get(REPO)["private"] is False
    server.inject("POST", "", Reply(502), after=True)
    with pytest.raises(GitHubError) as raised:
        client.call("POST", f"{REPO}/releases", json={"tag_name": "v1", "draft": True})
    assert raised.value.is_transient
    assert len(server.releases) == 1


def test_the_token_reaches_no_other_origin(server, client):
    asset = server.add_asset(server.add_release("v1"), "a.whl", b"content")
    chunks = client.chunks(f"{REPO}/releases/assets/{asset['id']}", "application/octet-stream")
    assert b"".join(chunks) == b"content"
    server.inject("GET", "/releases$", Reply(200, [], {"Link": f'<{server.storage_url}/x>; rel="next"'}))
    with pytest.raises(GitHubError):
        list(client.pages(f"{REPO}/releases"))
    elsewhere = [request for request in server.requests if request.origin != server.url]
    assert ["Authorization" in request.headers for request in elsewhere] == [False, False]


def test_a_server_that_is_not_github_is_named(server, client):
    server.inject("GET", "", Reply(200, b"<html>"))
    with pytest.raises(GitHubError, match="not what GitHub's API gives"):
        client.get(REPO)


def test_a_malformed_token_is_refused_without_being_shown(server):
    with pytest.raises(InputError) as raised:
        GitHub(server.url, "secret\nmore")
    assert "secret" not in raised.value.message


@pytest.mark.parametrize("text", ["", "owner", "owner/..", "a/b/c", "a/b?x=1"])
def test_a_repository_is_owner_and_name(text):
    with pytest.raises(InputError):
        check_repository(text)
