"""A recipe's `downloads` on the host: each file or repository, fetched once and checked against its pin."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from builder.cache import folder_once, key_of
from builder.disk import scratch_in
from builder.errors import InputError, NotReadyError
from builder.recipe.model import Download
from builder.sources.archive import Archive
from builder.sources.download import cached_download, download, filename_of, hash_of_download
from builder.sources.git.checkout import Checkout, read_history
from builder.sources.git.command import git, succeeds
from builder.sources.http import without_secrets
from builder.sources.public import MOST_DOWNLOADS, fetch_public, over_https, public_git
from builder.waiting import tell_of_wait

_HERE = {"GIT_DIR": "."}


@dataclass(frozen=True)
class FetchedDownload:
    address: str
    path: Path
    """A file, or a bare repository that holds the commit's history and nothing later."""
    commit: str | None = None

    @property
    def name(self) -> str:
        """For its folder of licences. A forge's archive is named after its tag, so the whole path counts."""
        path = re.sub(r"\.(git|zip|tgz|tar(\.\w+)?)$", "", urlsplit(self.address).path)
        return "-".join(re.findall(r"[A-Za-z0-9_+]+(?:\.[A-Za-z0-9_+]+)*", path))[-100:] or "download"

    def unpack(self, target: Path) -> None:
        """Only to find its licences. The build gets the download as it is."""
        if self.commit:
            Checkout(read_history(self.path, self.commit)).unpack(target)
        else:
            with suppress(InputError):  # the build may know a format that we do not
                Archive(self.path, filename_of(self.address), drops_outside_links=True).unpack(target)


def fetch_downloads(downloads: Mapping[str, Download], cache: Path) -> tuple[FetchedDownload, ...]:
    if len(downloads) > MOST_DOWNLOADS:
        raise InputError(f'"downloads" has {len(downloads)} addresses, and the most is {MOST_DOWNLOADS}')
    fetched = []
    for address, pin in downloads.items():
        if pin.commit:
            fetched.append(FetchedDownload(address, _repository(address, pin, cache), pin.commit))
        else:
            fetched.append(FetchedDownload(address, _file(address, pin.sha256, cache)))
    return tuple(fetched)


def hash_at(address: str, cache: Path) -> str:
    """The sha256 of what the address gives today."""
    return hash_of_download(_file(address, None, cache))


def refs_at(address: str, cache: Path) -> dict[str, str]:
    """The commit of `HEAD`, and of each tag and branch by its full name."""
    _announce(address)
    with scratch_in(cache) as scratch:
        git(scratch, "init", "--quiet", "--bare", "--template=")
        listing = public_git(scratch, over_https(address), "ls-remote", "HEAD", "refs/heads/*", "refs/tags/*")
    # An annotated tag is listed twice, and its `^{}` line, which sorts later, names the commit.
    pairs = sorted(line.split("\t")[::-1] for line in listing.splitlines())
    return {name.removesuffix("^{}"): commit for name, commit in pairs}


def _announce(address: str) -> None:
    tell_of_wait(f"fetching {without_secrets(over_https(address))}")


def _file(address: str, sha256: str | None, cache: Path) -> Path:
    if sha256 and (known := cached_download(cache, sha256)):
        return known
    _announce(address)
    return download(cache, over_https(address), sha256, fetch=fetch_public)


def _repository(address: str, pin: Download, cache: Path) -> Path:
    branch = f"refs/heads/{pin.branch or 'rvwheels'}"

    def fill(folder: Path) -> None:
        _announce(address)
        git(folder, "init", "--quiet", "--bare", "--template=")
        with scratch_in(cache) as whole:
            _fetch_commit(whole, address, str(pin.commit))
            git(whole, "push", "--quiet", str(folder), f"{pin.commit}:{branch}", env=_HERE)
        git(folder, "symbolic-ref", "HEAD", branch, env=_HERE)
        if pin.tag:
            git(folder, "update-ref", f"refs/tags/{pin.tag}", branch, env=_HERE)

    return folder_once(cache / "git" / f"download-{key_of(pin.model_dump())[:16]}.git", fill)


def _fetch_commit(folder: Path, address: str, commit: str) -> None:
    """Not every server gives a commit by its id. Those that do spare the rest of the repository."""
    git(folder, "init", "--quiet", "--bare", "--template=")
    try:
        public_git(folder, over_https(address), "fetch", commit)
    except NotReadyError:
        public_git(
            folder, over_https(address), "fetch", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
        )
    if not succeeds(folder, "cat-file", "-e", f"{commit}^{{commit}}", env=_HERE):
        raise InputError(
            f"{without_secrets(address)} has no commit {commit}", "correct its pin in `downloads`"
        )
