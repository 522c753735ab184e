"""Choosing where a library comes from: a system package, a library recipe, or Debian's source.

The system package is quickest, so it serves unless the image lacks it, it is too old, it needs files of its
own distribution, or it brings much that upstream's wheel does without.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.version import Version

from builder.dispatch.port.library_options import options_for, system_for
from builder.dispatch.port.packages import PackageFinder, SystemPackage
from builder.errors import RvwheelsError
from builder.recipe.changes import RecipeChange
from builder.recipe.model import PinnedRecipe
from builder.sources.debian_packages import stem_of
from builder.sources.debian_source import DebianSource, DebianTree, all_versions, upstream_version
from builder.sources.libraries import NamedLibrary, known_libraries, libraries_of, system_packages_of
from builder.wheel.comparison import Outline
from builder.wheel.libraries import is_among
from builder.workspace import Workspace

_MANY_EXTRAS = 5
"""With fewer, a recipe that nobody has tried is the greater risk."""
_NEVER_BUNDLED = re.compile(
    r"(?!lib).*|lib(c6|gcc-s\d|stdc\+\+\d|gomp\d|gfortran\d|atomic\d|crypt\d)|.*-(data|common|bin|db|config)"
)
_NAMED = 3


@dataclass(frozen=True)
class Wish:
    """A library that is wanted, and why."""

    package: SystemPackage
    reason: str
    users: tuple[str, ...] = ()
    """The library recipes that porting is writing on the way here. The last one needs it."""

    @property
    def user(self) -> str | None:
        return self.users[-1] if self.users else None


@dataclass
class LibraryChooser:
    finder: PackageFinder
    workspace: Workspace
    upstream: Outline | None
    remark: Callable[[str], None]
    """Takes what a person should know if the port gets stuck."""
    packages: dict[str, SystemPackage] = field(default_factory=dict)
    """The system package that each chosen library recipe stands for."""

    def changes_for(self, package: SystemPackage, reason: str, user: str | None = None) -> list[RecipeChange]:
        return self._choose(Wish(package, reason, (user,) if user else ()))

    def in_place_of(self, package: SystemPackage, reason: str) -> list[RecipeChange]:
        """For a system package that does not work once it is bundled."""
        wish = Wish(package, reason)
        return self._from_a_recipe(wish, self._from_the_system(wish), is_a_guess=True)

    def newer_than(
        self, package: SystemPackage, version: str | None, sign: str
    ) -> Iterator[list[RecipeChange]]:
        """Each later release, the stable one's first. `sign` is a name that its headers must have."""
        wish = Wish(package, f"{self._source_name(package)} {version or 'of the image'} is too old")
        replaced = self._from_the_system(wish)
        floor = Version(upstream_version(version or "0"))
        known = self._known(package)
        for source in self._sources(package):
            if Version(source.version) > floor and self._declares(source, sign):
                floor = Version(source.version)
                if known and Version(known.recipe.version) >= floor:
                    yield [self._naming(known.recipe.canonical_name, wish, replaced)]
                elif not known or known.origin != "workspace":
                    yield self._written(source, wish, replaced, is_a_guess=False)

    def _choose(self, wish: Wish) -> list[RecipeChange]:
        package, system = wish.package, self._from_the_system(wish)
        if not (package.apt or "").endswith("-dev") or self._source_name(package) in wish.users:
            return system
        if not self.finder.is_offered(package):
            wish = replace(wish, reason=f"{wish.reason}, and the image has no package for it")
            return self._from_a_recipe(wish, (), is_a_guess=False)
        extras = self._extras(package) if system else []
        if len(extras) >= (1 if extras and self._fitting(package) else _MANY_EXTRAS):
            more = " and more" if len(extras) > _NAMED else ""
            wish = replace(
                wish, reason=f"{wish.reason}; Debian's would bring {', '.join(extras[:_NAMED])}{more}"
            )
            return self._from_a_recipe(wish, system, is_a_guess=True) or system
        return system

    def _from_the_system(self, wish: Wish) -> list[RecipeChange]:
        changes = self.finder.changes_for(wish.package, wish.reason)
        return [replace(change, of_library=wish.user) for change in changes]

    def _from_a_recipe(
        self, wish: Wish, replaced: Sequence[RecipeChange], *, is_a_guess: bool
    ) -> list[RecipeChange]:
        if known := self._fitting(wish.package):
            return [self._naming(known.recipe.canonical_name, wish, replaced, is_a_guess=is_a_guess)]
        for source in self._sources(wish.package):
            return self._written(source, wish, replaced, is_a_guess=is_a_guess)
        return []

    def _naming(
        self, name: str, wish: Wish, replaced: Sequence[RecipeChange], *, is_a_guess: bool = False
    ) -> RecipeChange:
        self.packages[name] = wish.package
        doubted_by = ("libraries",) if is_a_guess else ()
        return RecipeChange(("libraries",), name, wish.reason, True, doubted_by, wish.user, tuple(replaced))

    def _written(
        self, source: DebianSource, wish: Wish, replaced: Sequence[RecipeChange], *, is_a_guess: bool
    ) -> list[RecipeChange]:
        """A recipe for it, which gets the libraries that upstream's build of it has. Empty if none can be."""
        name = re.sub(r"[^a-z0-9]+", "-", source.name.replace("+", "p"))
        try:
            with TemporaryDirectory() as scratch:
                DebianTree.fetched(self.workspace.cache, source).unpack(root := Path(scratch, "src"))
                system = system_for(root, source.build_depends)
                options = options_for(root, system) if system else {}
        except RvwheelsError as error:
            self.remark(f"porting cannot have Debian's {source.name} {source.version}: {error.message}")
            return []
        if system is None:
            self.remark(f"Debian's {source.name} has its own build system, so it needs a library recipe")
            return []

        def own(field_name: str, value: str, reason: str = "") -> RecipeChange:
            location = tuple(field_name.split("."))
            return RecipeChange(location, value, reason, location[-1] == "options", of_library=name)

        changes = [
            own("source.debian", source.name),
            own("version", source.version),
            own("sha256", source.sha256),
        ]
        changes.append(own("build.system", system))
        changes += [own("build.options", option, reason) for option, reason in options.items()]
        for needed in sorted(self._needs_of(wish.package)):
            reason = f"upstream's build of it links lib{needed}"
            changes += self._choose(Wish(package_of(needed, self.finder), reason, (*wish.users, name)))
        return [*changes, self._naming(name, wish, replaced, is_a_guess=is_a_guess)]

    def _sources(self, package: SystemPackage) -> Iterator[DebianSource]:
        try:
            if name := self._source_name(package):
                yield from all_versions(self.workspace.cache, name)
        except RvwheelsError as error:
            self.remark(f"porting cannot read Debian's sources: {error.message}")

    def _source_name(self, package: SystemPackage) -> str | None:
        return self.finder.debian.source_of(package.apt) if package.apt else None

    def _declares(self, source: DebianSource, sign: str) -> bool:
        if not sign:
            return True
        try:
            with TemporaryDirectory() as scratch:
                DebianTree.fetched(self.workspace.cache, source).unpack(root := Path(scratch, "src"))
                headers = (path for path in root.rglob("*.h*") if path.is_file())
                return any(re.search(rb"\b%s\b" % sign.encode(), path.read_bytes()) for path in headers)
        except RvwheelsError as error:
            self.remark(f"porting cannot have Debian's {source.name} {source.version}: {error.message}")
            return False

    def _known(self, package: SystemPackage) -> NamedLibrary | None:
        """The workspace's or the catalogue's recipe for the same library."""
        source = self._source_name(package)
        stems = set(map(stem_of, self.finder.libraries_in(package.apt or "")))
        for name in known_libraries(self.workspace):
            library = self._with_its_needs(name)[-1]
            if source in (library.recipe.source.debian, name) or stem_of(name) in stems:
                return library
        return None

    def _with_its_needs(self, name: str) -> tuple[NamedLibrary, ...]:
        return libraries_of(
            self.workspace, PinnedRecipe(name=self.finder.project, version="0", libraries=(name,))
        )

    def _fitting(self, package: SystemPackage) -> NamedLibrary | None:
        """The catalogue's recipe does not serve if it lacks a library that upstream builds it with."""
        known = self._known(package)
        if known is None or known.origin == "workspace":
            return known
        libraries = self._with_its_needs(known.recipe.canonical_name)
        provided = {library.recipe.name for library in libraries}
        for apt in system_packages_of(known.recipe, libraries).apt:
            provided |= {apt, *self.finder.libraries_in(apt), *self.finder.debian.loaded_with(apt)}
        lacks_something = any(not _is_named_in(name, provided) for name in self._needs_of(package) - {"z"})
        return None if lacks_something else known

    def _upstreams(self, package: SystemPackage) -> list[str]:
        """The package's libraries that upstream's wheel bundles, under their names there."""
        own = self.finder.libraries_in(package.apt or "")
        return [name for name in self.upstream.bundled if is_among(name, own)] if self.upstream else []

    def _needs_of(self, package: SystemPackage) -> set[str]:
        own = self._upstreams(package)
        needs = self.upstream.needs if self.upstream else {}
        return {needed for name in own for needed in needs.get(name, ())} - set(own)

    def _extras(self, package: SystemPackage) -> list[str]:
        """What Debian's package would bring, and upstream's wheel lacks. dnf's is taken to be much alike."""
        if not (self.upstream and package.apt and self._upstreams(package)):
            return []
        brought = (
            name for name in self.finder.debian.loaded_with(package.apt) if not _NEVER_BUNDLED.fullmatch(name)
        )
        return sorted(name for name in brought if not _is_named_in(name, self.upstream.needed))


def _is_named_in(name: str, others: Collection[str]) -> bool:
    """By the first letters, which a library and its package share: brotlidec and libbrotli1."""

    def letters(text: str) -> str:
        return re.split(r"[^a-z]", text.lower().removeprefix("lib"))[0]

    own = letters(name)
    pairs = (sorted((own, letters(other)), key=len) for other in others)
    return any(short == long or (len(short) > 2 and long.startswith(short)) for short, long in pairs)


def package_of(library: str, finder: PackageFinder) -> SystemPackage:
    # auditwheel keeps a version that stands before `.so`, as in libgit2-1.9.so.
    package = finder.providing("libraries", re.sub(r"[-.]\d+\.[\d.]+$", "", library))
    return package if package.apt else finder.providing("libraries", library)
