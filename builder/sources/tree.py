"""A recipe's source, resources and patches: fetched and verified once, then laid out for each build."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from builder.errors import InputError
from builder.recipe.model import Pinned, PinnedRecipe, Resource
from builder.record import FileHash, Origin
from builder.sources.archive import Archive
from builder.sources.catalogue import patches_for
from builder.sources.debian_source import DebianTree, pinned_source
from builder.sources.download import cached_download, download, filename_of
from builder.sources.downloads import FetchedDownload, fetch_downloads
from builder.sources.folder import Folder, read_folder
from builder.sources.git.checkout import Checkout, changes_hidden, current_checkout, fetch_checkout
from builder.sources.git.mirror import Mirror, is_local, located, spells
from builder.sources.http import mirrored, redacted, without_secrets
from builder.sources.layout import leaves
from builder.sources.patches import AlreadyAppliedError, Patch, apply_patch
from builder.workspace import Workspace

Tree = Archive | Checkout | DebianTree | Folder


@dataclass(frozen=True)
class Trial:
    """Unreleased code to build in place of the pinned source. With nothing set it is false: no trial."""

    ref: str | None = None
    pr: int | None = None
    source: Path | None = None

    def __post_init__(self) -> None:
        if len(self._flags()) > 1:
            raise InputError(f"{' and '.join(self._flags())} exclude each other", "give only one")
        if self.pr is not None and self.pr < 1:
            raise InputError(f"--pr {self.pr} is not the number of a pull request")

    def __bool__(self) -> bool:
        return bool(self._flags())

    def __str__(self) -> str:
        return " ".join(self._flags()) or "the pinned source"

    def _flags(self) -> list[str]:
        given = {"ref": self.ref, "pr": self.pr, "source": self.source}
        return [f"--{name} {value}" for name, value in given.items() if value is not None]


@dataclass(frozen=True)
class Sources:
    origin: Origin
    resources: dict[str, Origin]
    downloads: tuple[FetchedDownload, ...]
    applied: tuple[Patch, ...] = field(repr=False)
    epoch: int
    """SOURCE_DATE_EPOCH: the commit's time, or that of the archive's newest file."""
    subdir: str
    """The project's folder within the tree; "." for its root."""
    env: dict[str, str]
    """Variables that the build needs to report the right version."""
    state: str | None
    """A hash of what decides a folder's build besides its content. It is None for other sources."""
    _tree: Tree = field(repr=False)
    _resource_trees: dict[str, Tree] = field(repr=False)
    _skips_applied: bool = field(repr=False)
    """The patches were written for other code, which may have lacked what this has."""

    @property
    def patches(self) -> tuple[FileHash, ...]:
        return tuple(patch.fact for patch in self.applied)


def fetch_sources(recipe: PinnedRecipe, workspace: Workspace, trial: Trial | None = None) -> Sources:
    """Bring everything into the cache, verified. With a warm cache and no trial this uses no network."""
    patches, are_carried = patches_for(recipe, workspace)
    return fetch_with_patches(recipe, workspace, patches, trial, are_carried=are_carried)


def fetch_with_patches(
    recipe: Pinned,
    workspace: Workspace,
    patches: tuple[Patch, ...],
    trial: Trial | None = None,
    *,
    are_carried: bool = False,
) -> Sources:
    origin, tree = _fetch_trial(recipe, workspace, trial) if trial else _fetch_pinned(recipe, workspace)
    resources = {key: _fetch_resource(resource, workspace) for key, resource in recipe.resources.items()}
    return Sources(
        origin=origin,
        resources={key: found[0] for key, found in resources.items()},
        downloads=fetch_downloads(recipe.downloads, workspace.cache),
        applied=patches,
        epoch=_epoch_of(tree, workspace.cache / "epochs" / str(origin.sha256)),
        subdir=str(Path(recipe.source.subdir or ".")),
        env={} if trial else _version_variables(recipe, tree),
        state=tree.state if isinstance(tree, Folder) else None,
        _tree=tree,
        _resource_trees={key: found[1] for key, found in resources.items()},
        _skips_applied=bool(trial) or are_carried,
    )


def _epoch_of(tree: Tree, note: Path) -> int:
    match tree:
        case Archive():
            return tree.epoch(note)
        case DebianTree():
            return tree.main_archive.epoch(note)
        case Folder():
            return tree.epoch
        case Checkout():
            return tree.history.time


def unpack_sources(sources: Sources, src_dir: Path, resources_dir: Path) -> None:
    """Fill the two folders, which are missing or empty. Call it before any container has seen them.

    Downloads are unpacked into `downloads`, beside them.
    """
    src_dir, resources_dir = src_dir.absolute(), resources_dir.absolute()
    sources._tree.unpack(src_dir)
    project = src_dir / sources.subdir
    if leaves(project, src_dir) or not project.is_dir():
        raise InputError(f'the source has no folder "{sources.subdir}"', 'correct "source.subdir"')
    resources_dir.mkdir(parents=True, exist_ok=True)
    resources_dir.chmod(0o755)
    for key, tree in sources._resource_trees.items():
        tree.unpack(resources_dir / key)
    for name, fetched in {each.name: each for each in sources.downloads}.items():
        src_dir.with_name("downloads").mkdir(exist_ok=True)
        fetched.unpack(src_dir.with_name("downloads") / name)


def apply_patches(sources: Sources, src_dir: Path, log: Callable[[str], None]) -> None:
    """Patch a freshly unpacked tree. This runs git in it, so no container may have touched it yet."""
    if not sources.applied:
        return
    src_dir, tree = src_dir.absolute(), sources._tree
    nested = tree.submodules if isinstance(tree, Checkout) else ()
    newest = tree.newest if isinstance(tree, Folder) else sources.epoch
    with changes_hidden(src_dir, nested) if sources.origin.commit else nullcontext():
        for patch in sources.applied:
            try:
                # Newer than any other file, so that what was generated from it is made again.
                apply_patch(patch, src_dir, newest + 1)
                log(f"applied {patch.label}")
            except AlreadyAppliedError:
                if not sources._skips_applied:
                    raise
                log(f"skipped {patch.label}: this code already has it")


def mirror_of(url: str, workspace: Workspace) -> Mirror:
    """The cached mirror of a repository, named as a recipe names it."""
    return Mirror(workspace.cache, located(url, workspace.root))


def download_url(url: str, workspace: Workspace) -> str:
    """Where to fetch a recipe's `url`, which may also be a path in the workspace."""
    if is_local(url) and "://" not in url:
        return Path(located(url, workspace.root)).as_uri()
    return mirrored(url)


def _fetch_pinned(recipe: Pinned, workspace: Workspace) -> tuple[Origin, Tree]:
    source = recipe.source
    if source.path:
        path = workspace.root / Path(source.path).expanduser()
        return read_source_folder(path, source.path, workspace, source.workdir)
    if source.git and recipe.commit:
        tag = (recipe.tag or source.tag or "").replace("{version}", recipe.version)
        mirror = mirror_of(source.git, workspace)
        checkout = fetch_checkout(mirror, recipe.commit, source.submodules, recipe.version, tag)
        return _git_origin(source.git, checkout), checkout
    if source.git or not recipe.sha256:
        raise InputError(f"{recipe.name} {recipe.version} has no pin", "add its commit or sha256")
    if source.url:
        return _fetch_url(source.url.replace("{version}", recipe.version), recipe.sha256, workspace)
    if source.debian:
        return _fetch_debian(source.debian, recipe.version, recipe.sha256, workspace)
    indexes = recipe.extra_indexes if isinstance(recipe, PinnedRecipe) else ()
    return _fetch_sdist(recipe.name, recipe.version, recipe.sha256, workspace, indexes)


def _fetch_debian(name: str, version: str, sha256: str, workspace: Workspace) -> tuple[Origin, DebianTree]:
    found = pinned_source(workspace.cache, name, version, sha256)
    return found.origin, DebianTree.fetched(workspace.cache, found)


def _fetch_sdist(
    name: str, version: str, sha256: str, workspace: Workspace, extra_indexes: tuple[str, ...] = ()
) -> tuple[Origin, Archive]:
    path = cached_download(workspace.cache, sha256)
    if path is None:
        from builder.sources.index.sdist import fetch_sdist
        from builder.sources.index.settings import configured_indexes

        indexes = configured_indexes(workspace.settings.extra_indexes + extra_indexes)
        path = fetch_sdist(workspace.cache, name, version, sha256, indexes)
    # No address: it differs from mirror to mirror, and the origin ends up inside the wheel.
    return Origin(kind="sdist", sha256=sha256), Archive(path, path.name)


def _fetch_trial(recipe: Pinned, workspace: Workspace, trial: Trial) -> tuple[Origin, Tree]:
    if trial.source is not None:
        return read_source_folder(trial.source, None, workspace)
    url = recipe.source.git
    if not url:
        raise InputError(
            f"{trial} needs a git source, and {recipe.name} is not built from one",
            'set "source.git" in its recipe, or check the code out and use --source DIR',
        )
    mirror, submodules = mirror_of(url, workspace), recipe.source.submodules
    ref = trial.ref if trial.ref is not None else _pull_request(mirror, trial)
    checkout = current_checkout(mirror, ref, submodules)
    return _git_origin(url, checkout), checkout


def _pull_request(mirror: Mirror, trial: Trial) -> str:
    for namespace in ("pull", "merge-requests"):  # GitHub and Forgejo; GitLab
        with suppress(InputError):
            return mirror.resolve(f"refs/{namespace}/{trial.pr}/head")
    raise InputError(f"{redacted(mirror.url)} has no pull request {trial.pr}")


def _fetch_resource(resource: Resource, workspace: Workspace) -> tuple[Origin, Tree]:
    if resource.git and resource.commit:
        checkout = fetch_checkout(mirror_of(resource.git, workspace), resource.commit, resource.submodules)
        return _git_origin(resource.git, checkout), checkout
    if resource.url and resource.sha256:
        return _fetch_url(resource.url, resource.sha256, workspace)
    if resource.debian and resource.version and resource.sha256:
        return _fetch_debian(resource.debian, resource.version, resource.sha256, workspace)
    if resource.sdist and resource.version and resource.sha256:
        return _fetch_sdist(resource.sdist, resource.version, resource.sha256, workspace)
    raise InputError("a resource has no pin", "give it git and commit, or url and sha256")


def _fetch_url(url: str, sha256: str, workspace: Workspace) -> tuple[Origin, Archive]:
    cache, address = workspace.cache, download_url(url, workspace)
    path = cached_download(cache, sha256) or download(cache, address, sha256)
    return Origin(kind="url", url=without_secrets(url), sha256=sha256), Archive(path, filename_of(address))


def read_source_folder(
    path: Path, shown: str | None, workspace: Workspace, workdir: str | None = None
) -> tuple[Origin, Folder]:
    folder = read_folder(path, (workspace.state, workspace.wheelhouse, workspace.cache), workdir)
    commit = folder.history.commit if folder.history else None
    return Origin(kind="path", url=shown, sha256=folder.sha256, commit=commit), folder


def _git_origin(url: str, checkout: Checkout) -> Origin:
    return Origin(kind="git", url=without_secrets(url), commit=checkout.history.commit)


def _version_variables(recipe: Pinned, tree: Tree) -> dict[str, str]:
    """Tell setuptools-scm the version where git cannot. The variable is for this one package."""
    if recipe.source.kind in ("path", "sdist"):
        return {}
    if isinstance(tree, Checkout) and any(spells(tag, recipe.version) for tag in tree.history.own_tags):
        return {}
    package = recipe.canonical_name.replace("-", "_").upper()
    return {f"SETUPTOOLS_SCM_PRETEND_VERSION_FOR_{package}": recipe.version}
