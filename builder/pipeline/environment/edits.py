"""Turning what a person edits in the shell of `--shell-on-failure` into a patch."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from builder.containers.engine.container import Container
from builder.containers.job_folder import JobFolder
from builder.containers.spec import ContainerSpec
from builder.disk import scratch_in, walked, write_atomically
from builder.errors import FailedError
from builder.pipeline.environment.variables import SRC_DIR
from builder.pipeline.events import Log
from builder.recipe.model import Pinned
from builder.sources.git.command import git
from builder.sources.patches import Patch, patch_files, patch_folder
from builder.workspace import Workspace

_REQUEST = "save-patch"
"""The shell's command of that name leaves this file: a title, and then the new files, each on a line."""


@dataclass(frozen=True)
class Edits:
    workspace: Workspace
    recipe: Pinned
    pristine: Path
    """The patched source, as no container has seen it."""
    folder: JobFolder
    log: Log
    run_folder: Path
    applied: tuple[Patch, ...]

    def allowed_in(self, spec: ContainerSpec) -> ContainerSpec:
        """`spec`, changed so that the patches which `save-patch` makes in its shell are kept."""
        shell = spec.shell_on_failure
        if shell is None:
            return spec

        def with_saving(container: Container, env: dict[str, str], cwd: str) -> None:
            self.log.tell("in the shell, `save-patch TITLE [NEW_FILE...]` keeps your edits as a patch")
            before = dict(self._states())
            shell(container, env, cwd)
            after = dict(self._states())
            self._keep([name for name in before if before[name] != after[name]])

        return replace(spec, shell_on_failure=with_saving)

    def _states(self) -> Iterator[tuple[str, tuple[int, int] | None]]:
        """For each of the source's own files: what tells that it has been written. None if it is gone."""
        for parent, folders, files in walked(self.pristine):
            folders[:] = [name for name in folders if name != ".git"]
            for path in (Path(parent, name) for name in files if not Path(parent, name).is_symlink()):
                name, state = str(path.relative_to(self.pristine)), None
                with suppress(OSError):
                    status = (self.folder.shared / "src" / name).lstat()
                    state = status.st_ino, status.st_ctime_ns
                yield name, state

    def _keep(self, touched: list[str]) -> None:
        is_asked = _REQUEST in self.folder.names(".")
        title, *new = (
            self.folder.read(_REQUEST).decode(errors="replace").split("\n") if is_asked else ["edits"]
        )
        inside = [PurePosixPath(path) for path in new if path.startswith(f"{SRC_DIR}/") and ".." not in path]
        changes = self._diff([*touched, *(str(path.relative_to(SRC_DIR)) for path in inside)])
        if not changes:
            if is_asked:
                self.log.tell("no patch is saved, since nothing was edited")
            return
        slug = "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:60] or "edits"
        path = self._next_patch(slug) if is_asked else self.run_folder / f"{self.recipe.canonical_name}.patch"
        text = f"Subject: {title}\nUpstream-Status: To upstream\n\n{changes}"
        write_atomically(path, text.encode(errors="surrogateescape"))
        self.log.tell(
            f"saved {path}" if is_asked else f"your edits are kept in {path}, which no build applies"
        )

    def _diff(self, names: list[str]) -> str:
        """In a scratch repository that holds only these files."""
        with scratch_in(self.folder.private) as scratch:
            git(scratch, "init", "--quiet", "--template=")
            for name in names:
                if (self.pristine / name).is_file():
                    (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(self.pristine / name, scratch / name)
            git(scratch, "add", "--all", "--force")
            before = git(scratch, "write-tree").strip()
            for name in names:
                if ".git" not in PurePosixPath(name).parts:
                    (scratch / name).unlink(missing_ok=True)
                    with suppress(FailedError):  # it was deleted
                        self.folder.copy_out(f"src/{name}", scratch / name)
            git(scratch, "add", "--all", "--force")
            return git(scratch, "diff", "--cached", "--binary", "--no-renames", before)

    def _next_patch(self, slug: str) -> Path:
        """A new folder replaces the patches that came with the recipe, so those are copied there."""
        recipe, patches = self.recipe, self.workspace.patches
        folder = patch_folder(patches, recipe.name, recipe.version)
        if folder is None:
            folder = patches / recipe.canonical_name / recipe.version
            for patch in self.applied:
                write_atomically(folder / patch.fact.filename, patch.content)
        names = [path.name for path in patch_files(folder)]
        numbers = [int(found[0]) for name in names if (found := re.match(r"\d{1,6}", name))]
        name = f"{max(numbers, default=0) + 1:04}-{slug}.patch"
        # Patches are applied in the order of their names, and this one comes last.
        if names and name < names[-1]:
            name = f"{names[-1].removesuffix('.patch')}_{slug}.patch"
        return folder / name
