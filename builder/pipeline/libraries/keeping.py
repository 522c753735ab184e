"""What is kept of a library's build: its installed files, its licences, and its source if that is owed."""

import gzip
import os
import re
import stat
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from builder.containers.job_folder import JobFolder
from builder.disk import walked, write_atomically
from builder.errors import FailedError
from builder.pipeline.environment.variables import PREFIX
from builder.pipeline.library_plan import PlannedLibrary
from builder.recipe.writing import dumped, styled
from builder.sources.layout import entries, leaves, plain_mode
from builder.store.libraries import MANIFEST, BuiltLibrary, LibraryManifest, source_version_of
from builder.wheel.licenses.terms import Terms

_OF_NO_USE = re.compile(r"share/(doc|info|man|gtk-doc)/.*|.*\.la")


def keep_library(
    library: PlannedLibrary,
    needs: Sequence[BuiltLibrary],
    licensing: tuple[Terms, Mapping[str, bytes]],
    image: str,
    pristine: Path,
    folder: JobFolder,
    entry: Path,
) -> None:
    """The build's container has ended, so nothing in `folder` changes any more."""
    terms, texts = licensing
    of_others = {name for other in needs for name in other.manifest.files}
    files = [name for name in _installed(folder) if name not in of_others and not _OF_NO_USE.fullmatch(name)]
    if not files:
        raise FailedError(f"the {library.label} installed nothing in $PREFIX", "check its recipe's build")
    for name in files:
        _keep_file(folder, name, entry / "prefix" / name, library)
    for name, text in texts.items():
        write_atomically(entry / "licenses" / name, text)
    if terms.copyleft:
        _pack_source(library, pristine, entry / "source")
    manifest = LibraryManifest(
        inputs=library.inputs,
        image=image,
        license=terms.expression,
        copyleft=terms.copyleft,
        files=tuple(files),
    )
    (entry / MANIFEST).write_text(manifest.model_dump_json())


def _installed(folder: JobFolder) -> Iterator[str]:
    """Files and links, by their path from `$PREFIX`."""
    prefix = folder.shared / "prefix"
    if folder.names("prefix"):  # which refuses a link in its place
        for parent, folders, files in walked(prefix):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            yield from (str(Path(parent, name).relative_to(prefix)) for name in sorted([*links, *files]))


def _keep_file(folder: JobFolder, name: str, copy: Path, library: PlannedLibrary) -> None:
    prefix = folder.shared / "prefix"
    path = prefix / name
    status = path.lstat()
    if not stat.S_ISLNK(status.st_mode):
        folder.copy_out(f"prefix/{name}", copy).chmod(plain_mode(status.st_mode))
        return
    target = path.readlink()
    if target.is_relative_to(PREFIX):
        target = Path(os.path.relpath(target, Path(PREFIX, name).parent))
    elif leaves(path, prefix):
        problem = f"the {library.label} installed {name}, a link to {target} outside $PREFIX"
        raise FailedError(problem, "copy the file, or remove the link in build.run")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.symlink_to(target)


def _pack_source(library: PlannedLibrary, pristine: Path, target: Path) -> None:
    """The patched source and the recipe, in an archive whose bytes depend on nothing else."""
    stem = f"{library.inputs.name}-{source_version_of(library.inputs)}"
    (pristine / "recipe.yaml").write_text(dumped(styled(library.inputs.recipe)))
    target.mkdir()

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        member.mode = plain_mode(member.mode)
        return member

    with (
        gzip.GzipFile(target / f"{stem}.tar.gz", "wb", compresslevel=6, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for path in sorted(entries(pristine)):
            if ".git" not in path.parts[len(pristine.parts) :]:
                archive.add(path, str(stem / path.relative_to(pristine)), recursive=False, filter=plain)
