"""A release that has wheels and no sdist: why it cannot be built, or its repository and tag."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import InputError, RvwheelsError
from builder.recipe.model import PinnedRecipe
from builder.sources.git.mirror import Mirror, spells
from builder.sources.http import redacted
from builder.sources.index.listing import Indexes, IndexFile
from builder.sources.index.upstream import UpstreamRelease, metadata_of, releases_of
from builder.spec import Spec

_LARGEST_DOWNLOAD = 50 << 20
"""For an index that does not offer a wheel's metadata alone. The answer is to come within seconds."""
_FORGE = re.compile(
    r"https://(?:www\.)?((?:github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)/[\w.-]+/[\w.-]+)"
)
_SOURCE_LABEL = re.compile(r"(?i)source|repository|code")
_WRITE_A_RECIPE = 'write a recipe with "source: {git: …}" or "source: {url: …}"'


class NoSourceError(InputError):
    def __init__(self, message: str, hint: str, version: str = "") -> None:
        super().__init__(message, hint)
        self.version = version


def recipe_from_repository(spec: Spec, indexes: Indexes, cache: Path) -> PinnedRecipe | None:
    """None unless the SPEC means one release, which has native wheels and no sdist."""
    releases = releases_of(indexes, spec.name)
    release = _meant_by(spec, releases)
    if release is None or release.needs_no_build or not all(file.is_wheel for file in release.offered):
        return None
    version, metadata = release.version, _metadata(release.offered, cache)
    problem, hint = f"{spec.name} {version} publishes no sdist", _WRITE_A_RECIPE
    if with_sdist := [each for each in releases if each.sdist and not each.sdist.yanked]:
        hint += f"; the last sdist is {spec.name}=={with_sdist[-1].version}"
    if closed := _why_closed(metadata):
        raise NoSourceError(
            f"{problem}, and {closed}", "only its maker can build it for riscv64", str(version)
        )
    found = tagged_source(spec.name, version, metadata, cache)
    if isinstance(found, PinnedRecipe):
        return found
    is_for_gpus = any(each.startswith("Environment :: GPU") for each in metadata.get("classifiers", ()))
    gpu = "; it is made for a GPU, whose toolkit the image lacks" if is_for_gpus else ""
    raise NoSourceError(f"{problem}, and {found}{gpu}", hint, str(version))


def tagged_source(name: str, version: Version, metadata: RawMetadata, cache: Path) -> PinnedRecipe | str:
    """The release in the repository that its metadata names, or else why it cannot be had there."""
    problem = "its metadata names no repository"
    for url in list(dict.fromkeys(_repositories(metadata)))[:2]:
        try:
            tags = Mirror(cache, url).remote_tags()
        except RvwheelsError:
            problem = f"its repository, {redacted(url)}, cannot be read from here"
            continue
        if tag := _tag_of(name, version, tags):
            source = {"git": url, "submodules": True}
            pin = {"version": str(version), "commit": tags[tag], "tag": tag}
            return PinnedRecipe.model_validate({"name": name, "source": source} | pin)
        problem = f"its repository, {redacted(url)}, has no tag for that version"
    return problem


def _meant_by(spec: Spec, releases: list[UpstreamRelease]) -> UpstreamRelease | None:
    """The newest release for a bare name, and else the only one that matches."""
    if not spec.glob:
        final = [release for release in releases if release.is_final]
        return final[-1] if final else None
    matching = [release for release in releases if release.offered and spec.matches(str(release.version))]
    return matching[0] if len(matching) == 1 else None


def _metadata(wheels: list[IndexFile], cache: Path) -> RawMetadata:
    wheel = min(wheels, key=lambda file: (not file.has_metadata, file.size or 0))
    if wheel.has_metadata or (wheel.size or 0) <= _LARGEST_DOWNLOAD:
        with suppress(RvwheelsError):
            return parse_email(metadata_of(wheel, cache))[0]
    return {}


def _why_closed(metadata: RawMetadata) -> str | None:
    stated = [metadata.get("license_expression", ""), metadata.get("license", "")[:80]]
    stated += [each for each in metadata.get("classifiers", ()) if each.startswith("License ::")]
    is_closed = any("proprietary" in text.lower() for text in stated)
    return "is a closed binary: its licence is proprietary" if is_closed else None


def _repositories(metadata: RawMetadata) -> Iterator[str]:
    """Web addresses only: a stranger's metadata must not name a folder of this machine."""
    links = {**metadata.get("project_urls", {}), "": metadata.get("home_page", "")}
    for label, url in sorted(links.items(), key=lambda link: not _SOURCE_LABEL.search(link[0])):
        if (forge := _FORGE.match(url)) and "/sponsors/" not in url:
            yield f"https://{forge[1].removesuffix('.git')}"
        elif _SOURCE_LABEL.search(label) and re.fullmatch(r"https?://\S+", url):
            yield url


def _tag_of(name: str, version: Version, tags: dict[str, str]) -> str | None:
    """A repository of several products has a tag for each, so one that names the package comes first."""
    fitting = [tag for tag in tags if spells(tag, str(version))]
    return min(fitting, key=lambda tag: (name not in canonicalize_name(tag), len(tag)), default=None)
