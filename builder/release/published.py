"""The ledger as a source of requirements: what the farm has published is not built again."""

from packaging.utils import parse_wheel_filename

from builder.release.ledger import read_ledger
from builder.sources.index.listing import IndexFile
from builder.workspace import Workspace


def published_wheels(workspace: Workspace, name: str) -> tuple[IndexFile, ...]:
    """One package's wheels, as an index would list them."""
    return tuple(
        IndexFile(
            filename=file.filename,
            url=file.url,
            version=parse_wheel_filename(file.filename)[1],
            sha256=file.sha256,
            requires_python=file.requires_python,
            yanked=file.yank_reason is not None,
            yank_reason=file.yank_reason,
            has_metadata=file.metadata_sha256 is not None,
            metadata_sha256=file.metadata_sha256,
            size=file.size,
            upload_time=file.upload_time,
        )
        for release in read_ledger(workspace, name).versions.values()
        for file in release.files
        if file.filename.endswith(".whl")
    )
