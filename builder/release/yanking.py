"""Yanking (PEP 592): a file stays where it is, and installers take it only for an exact pin."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from builder.errors import InputError
from builder.release.ledger import Ledger, ReleasedFile, ledger_names, local_path, read_ledger, update_ledger
from builder.release.targets.folder import FolderTarget
from builder.spec import Spec, no_such_package
from builder.workspace import Workspace


def select_files(workspace: Workspace, spec: Spec, pattern: str) -> list[ReleasedFile]:
    if spec.name not in (names := ledger_names(workspace)):
        raise no_such_package(spec, names, "released package")
    ledger = read_ledger(workspace, spec.name)
    versions = spec.select(version for version, release in ledger.versions.items() if release.files)
    if spec.glob is None:
        raise InputError(
            f"say which versions to yank, like {spec}=={versions[-1]}, or '{spec}==*' for all",
            f"{spec} has: {', '.join(versions)}",
        )
    files = [file for version in versions for file in ledger.versions[version].files]
    if chosen := [file for file in files if fnmatchcase(file.filename, pattern)]:
        return chosen
    listing = ", ".join(file.filename for file in files)
    raise InputError(f'--file "{pattern}" matches no file of {spec}', f"there are: {listing}")


def with_yanks(ledger: Ledger, reasons: Mapping[str, str | None]) -> Ledger:
    """`reasons` is by file name. None takes a yank back."""
    for version, release in ledger.versions.items():
        marked = tuple(
            file.model_copy(update={"yank_reason": reasons.get(file.filename, file.yank_reason)})
            for file in release.files
        )
        ledger = ledger.with_release(version, release.model_copy(update={"files": marked}))
    return ledger


def set_yanked(
    workspace: Workspace,
    name: str,
    files: Sequence[ReleasedFile],
    reason: str | None,
    folder: FolderTarget | None = None,
) -> list[FolderTarget]:
    """None takes the yank back. Returns the `dir:` targets whose pages follow: `folder`, and the ledger's."""
    reasons = {file.filename: reason for file in files}
    if folder and not any(folder.holds(name, filename) for filename in reasons):
        raise InputError(f"{folder.label} holds none of these files")

    update_ledger(workspace, name, lambda ledger: with_yanks(ledger, reasons))
    folders = {folder.root: folder} if folder else {}
    for path in filter(None, (local_path(file.url) for file in files)):
        if path.parent.parts[-2:] == ("files", name) and path.is_file():
            folders.setdefault(path.parents[2], FolderTarget(path.parents[2]))
    for each in folders.values():
        each.yank(name, reasons)
    return list(folders.values())
