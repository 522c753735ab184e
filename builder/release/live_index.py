"""Whether the index that users install from says what the ledger says, and serves the wheels."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from builder.disk import scratch_in
from builder.errors import RvwheelsError
from builder.release.published import published_wheels
from builder.release.rivals import are_rivals, build_tag, pythons_served
from builder.sources.download import download
from builder.sources.index.listing import Indexes, IndexFile
from builder.workspace import Workspace


@dataclass
class LiveCheck:
    name: str
    problems: list[str] = field(default_factory=list)
    downloaded: list[Path] = field(default_factory=list)


def check_package(workspace: Workspace, name: str, index: Indexes, folder: Path | None) -> LiveCheck:
    """With `folder`, the wheels of the newest version go there. An error is one more problem."""
    check = LiveCheck(name)
    try:
        wanted = published_wheels(workspace, name)
        live = {file.filename: file for file in index.files(name)} if wanted else {}
        for file in wanted:
            if problem := _difference(file, live.get(file.filename)):
                check.problems.append(f"{file.filename} {problem}")
        for file in _newest(wanted) if folder else ():
            if folder and file.filename in live:
                # Past the cache, which would hide a file that is gone.
                with scratch_in(folder) as scratch:
                    fetched = download(scratch, live[file.filename].url, file.sha256)
                    check.downloaded.append(Path(shutil.move(fetched, folder / file.filename)))
    except RvwheelsError as error:
        check.problems.append(error.message)
    return check


def _difference(wanted: IndexFile, live: IndexFile | None) -> str | None:
    if live is None:
        return "is not on the index"
    if wanted.sha256 and live.sha256 not in (None, wanted.sha256):
        return "has another hash on the index"
    if live.yanked != wanted.yanked:
        return f"is yanked {'on the index' if live.yanked else 'in the ledger'} only"
    return None


def _newest(wheels: tuple[IndexFile, ...]) -> list[IndexFile]:
    """What an installer takes when it is given no version."""
    usable = [file for file in wheels if not file.yanked and pythons_served(file.filename)]
    version = max((f.version for f in usable), key=lambda v: (not v.is_prerelease, v), default=Version("0"))
    names = [file.filename for file in usable if file.version == version]
    outdone = {a for a in names for b in names if are_rivals(a, b) and build_tag(a) < build_tag(b)}
    return [file for file in usable if file.filename in names and file.filename not in outdone]
