"""Every field of a recipe. The JSON Schema and the reference page come from these models."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from builder.recipe import values as v
from builder.recipe.document import Blank, Location


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: name.replace("_", "-"),
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, data: Any) -> Any:
        if isinstance(data, Blank):
            return {}
        if not isinstance(data, dict) or Blank not in map(type, data.values()):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if not (isinstance(value, Blank) and key in known)}


def _section(default: Section, description: str | None = None) -> Any:
    """Through a factory, or pydantic would deep-copy the frozen default for every recipe."""
    return Field(default_factory=lambda: default, description=description)


class Source(Section):
    git: v.Address | None = Field(None, description="A git repository; each version pins a `commit`.")
    url: v.Address | None = Field(None, description="An archive, `{version}` filled in; pinned by `sha256`.")
    path: v.Text | None = Field(None, description="A folder, relative to the workspace; needs no pin.")
    debian: v.Key | None = Field(
        None, description="A source package of Debian's, with its patches; `sha256` pins its `orig` archive."
    )
    tag: v.Text | None = Field(None, description="How tags name versions, such as `v{version}`.")
    submodules: bool = Field(False, description="Check out submodules too.")
    subdir: v.InsidePath | None = Field(None, description="The project's folder. Patches apply at the root.")
    workdir: v.InsidePath | None = Field(
        None,
        description="The `drop-in` driver's `{project}`. Outside it, `path` gives only what git tracks.",
    )

    @property
    def address(self) -> str | None:
        """None for an sdist on the index."""
        return self.git or self.url or self.path or self.debian

    @property
    def kind(self) -> Literal["git", "url", "path", "debian", "sdist"]:
        if self.git:
            return "git"
        if self.url:
            return "url"
        if self.debian:
            return "debian"
        return "path" if self.path else "sdist"


SOURCE_KINDS = ("git", "url", "path", "debian")
PINS = ("sha256", "commit", "tag")


class Resource(Section):
    git: v.Address | None = Field(None, description="A git repository, with `commit`.")
    commit: v.Commit | None = Field(None, description="The pinned commit.")
    submodules: bool = Field(False, description="Check out submodules too.")
    url: v.Address | None = Field(None, description="An archive or a single file, with `sha256`.")
    debian: v.Key | None = Field(
        None, description="A source package of Debian's, with `version` and `sha256`."
    )
    sdist: v.PackageName | None = Field(
        None, description="A project on the index, with `version` and `sha256`."
    )
    version: v.VersionText | None = Field(None, description="The version of `debian` or `sdist`.")
    sha256: v.Sha256 | None = Field(None, description="The hash of the download.")
    replaces: v.Key | None = Field(
        None, description="What CMake's FetchContent takes from here, by its name."
    )


class Download(Section):
    sha256: v.Sha256 | None = Field(None, description="Pins a file.")
    commit: v.Commit | None = Field(None, description="Pins a git repository.")
    tag: v.RefName | None = Field(None, description="The tag by which the build asks for the commit.")
    branch: v.RefName | None = Field(None, description="The branch by which the build asks for the commit.")


class SystemPackages(Section):
    apt: tuple[v.SystemPackage, ...] = Field((), description="For Debian images.")
    dnf: tuple[v.SystemPackage, ...] = Field((), description="For images with dnf, such as `manylinux`.")
    optional: tuple[v.SystemPackage, ...] = Field(
        (), description="Each is installed if the image can get it."
    )
    disable_repos: tuple[v.SystemPackage, ...] = Field((), description="dnf repositories to leave off.")

    @property
    def installs_any(self) -> bool:
        return bool(self.apt or self.dnf or self.optional)

    def plus(self, *others: "SystemPackages") -> "SystemPackages":
        lists = {}
        for name in SystemPackages.model_fields:
            lists[name] = tuple(
                dict.fromkeys(item for each in (self, *others) for item in getattr(each, name))
            )
        return self.model_copy(update=lists)


class Build(Section):
    driver: Literal["pep517", "cibuildwheel", "drop-in", "script"] = Field(
        "pep517", description="What makes the wheel."
    )
    kind: Literal["per-python", "abi3", "py3-none"] = Field(
        "per-python", description="Whether one wheel serves several Pythons."
    )
    network: bool = Field(False, description="Give the build the host's network.")
    emulate_python: bool = Field(False, description="Do not run the backend on the interpreter's twin.")
    debug_info: bool = Field(False, description="Compile with debug sections, and strip nothing.")
    rust: v.Key | None = Field(
        None, description="`system`, or a rustup toolchain. Default: what the project asks for."
    )
    go: v.GoRelease | None = Field(None, description="`auto`, or a release of Go such as `1.24.4`.")
    requires: tuple[v.RequirementText, ...] = Field(
        (), description="Requirements beyond the project's own; `{version}` is filled in."
    )
    overrides: tuple[v.RequirementText, ...] = Field(
        (), description="Build requirements that replace the project's own of the same name."
    )
    config_settings: dict[v.Text, v.TextOrList] = Field(
        default_factory=dict, description="Passed to the build backend."
    )
    cibuildwheel_variables: dict[v.VariableName, v.Text] = Field(
        default_factory=dict, description="`CIBW_*` variables, which outrank the project's own settings."
    )
    before_all: v.Text = Field("", description="Bash, once per version.")
    before_each: v.Text = Field("", description="Bash, once per Python.")
    run: v.Text = Field("", description="The `script` driver's bash; leaves a wheel in `$WHEEL_DIR`.")
    also: tuple[v.PackageName, ...] = Field(
        (), description="Further distributions that the build leaves wheels of."
    )
    parallel: bool = Field(True, description="Compile the files of a setuptools extension side by side.")
    may_fail: dict[v.Text, v.Reason] = Field(
        default_factory=dict,
        description="Extensions that may fail to compile, by glob, each with its reason.",
    )


class Repair(Section):
    exclude: tuple[v.Text, ...] = Field((), description="Libraries not to bundle; globs are allowed.")
    strip: bool = Field(False, description="Strip symbols.")
    add: dict[v.InsidePath, v.Text] = Field(
        default_factory=dict,
        description="What the project loads and does not pack: the place in the wheel, and a library's "
        "file name or a path under `$PREFIX` or `/usr`.",
    )


class LibraryLicense(Section):
    license: v.Text | None = Field(None, description="SPDX expression.")
    file: v.Text | None = Field(None, description="The licence text, in the container.")


class Licenses(Section):
    files: dict[v.InsidePath, v.Text] = Field(
        default_factory=dict,
        description="Licences of statically linked code: name in the wheel, path in the container.",
    )
    libraries: dict[v.Text, LibraryLicense] = Field(
        default_factory=dict,
        description="Licences of bundled libraries that no system package owns, by glob.",
    )
    withheld_sources: dict[v.Text, v.Reason] = Field(
        default_factory=dict,
        description="System packages whose copyleft source is not published, each with its reason.",
    )


class Audit(Section):
    allow: dict[v.Key, v.Waiver] = Field(
        default_factory=dict,
        description="Rules to waive, each with its reason or with a reason for each glob of files or names.",
    )

    def waiver(self, rule: str, *names: str) -> str | None:
        """The reason for accepting a finding about the thing that goes by these names."""
        given = self.allow.get(rule)
        if isinstance(given, dict):
            return reason_matching(given, *names, *(name.rpartition("/")[2] for name in names))
        return given


def reason_matching(reasons: Mapping[str, str], *names: str) -> str | None:
    """That of the first glob that matches one of the names. A test's name may hold brackets of its own."""
    for glob, reason in reasons.items():
        if any(name == glob or fnmatchcase(name, glob) for name in names):
            return " ".join(reason.split())
    return None


class Tests(Section):
    imports: tuple[v.ModuleName, ...] = Field((), description="Default: every extension module in the wheel.")
    requires: tuple[v.RequirementText, ...] = Field((), description="Installed beside the wheel.")
    sources: tuple[v.InsidePath, ...] = Field((), description="Source paths to copy into the test's folder.")
    system_packages: SystemPackages = _section(SystemPackages(), description="For the tests alone.")
    env: dict[v.VariableName, v.Text] = Field(
        default_factory=dict, description="Variables for the tests, expanded like `env`."
    )
    network: bool = Field(False, description="Give the tests the host's network.")
    run: v.Text = Field("", description="Bash, in a fresh environment outside the source tree.")
    suite: bool = Field(
        False, description="Run the project's own tests, and let upstream's wheel judge them."
    )
    suite_timeout: v.Duration = Field("5m", description="How long the suite may run on each Python.")
    machine: Literal["container", "vm"] | None = Field(
        None, description="Where the tests run. Default: `container`."
    )
    may_fail: dict[v.Text, v.Reason] = Field(
        default_factory=dict,
        description="Libraries, programs and tests that may fail, and modules that may turn the GIL on; "
        "by glob, each with its reason.",
    )


class Limits(Section):
    timeout: v.Duration = Field(
        "6h", description="For all jobs of a version, once its source and image are ready. Such as `45m`."
    )
    jobs: PositiveInt | None = Field(None, description="Most cores to use.")
    memory: v.Size | None = Field(None, description="Most memory for all jobs together, such as `8G`.")
    native: bool = Field(False, description="Build only on a riscv64 machine.")
    runner: v.Text | None = Field(None, description="The label of the CI runner that builds it.")
    job_per_python: bool = Field(False, description="In CI, build each Python in a job of its own.")


WAIVERS = (("audit", "allow"), ("build", "may-fail"), ("test", "may-fail"), ("licenses", "withheld-sources"))
"""The sections and fields that excuse a fault. Whoever wrote one has seen only the versions in the recipe."""


class Ingredients(Section):
    """What a package and a library are both built from."""

    license: v.Text | None = Field(None, description="SPDX expression.")
    source: Source = _section(
        Source(), description="One of git, url, path and debian. A package's default: the index's sdist."
    )
    resources: dict[v.Key, Resource] = Field(
        default_factory=dict, description="Further sources, at `$RESOURCES_DIR/<key>`."
    )
    downloads: dict[v.WebAddress, Download] = Field(
        default_factory=dict, description="What the build fetches by itself. It gets these offline."
    )
    libraries: tuple[v.LibraryName, ...] = Field(
        (), description="Library recipes, built first and found under `$PREFIX`. `{version}` is filled in."
    )
    system_packages: SystemPackages = _section(SystemPackages(), description="Installed for the build.")
    env: dict[v.VariableName, v.Text] = Field(
        default_factory=dict, description="Variables for the build. `$NAME` in a value is expanded."
    )


class Pin(Section):
    sha256: v.Sha256 | None = Field(None, description="Pins an sdist or an archive.")
    commit: v.Commit | None = Field(None, description="Pins a git source.")
    tag: v.Text | None = Field(None, description="This version's git tag, if `source.tag` does not give it.")


class Pinned(Pin, Ingredients):
    """One version of a package or a library."""

    name: v.PackageName
    version: v.VersionText

    @property
    def canonical_name(self) -> str:
        return canonicalize_name(self.name)


class Fields(Ingredients):
    """What a recipe sets, and a version may override."""

    notes: v.Text | None = Field(None, description="Shown on the package's page.")
    deprecated: v.Text | None = Field(None, description="Why the recipe is no longer needed.")
    image: v.Address | None = Field(None, description="`auto`, `manylinux`, `debian` or an OCI reference.")
    pythons: tuple[v.Python, ...] = Field((), description="Default: the image's set.")
    extra_indexes: tuple[v.Address, ...] = Field((), description="Further indexes for requirements.")
    build: Build = _section(Build())
    repair: Repair = _section(Repair())
    licenses: Licenses = _section(Licenses())
    audit: Audit = _section(Audit())
    test: Tests = _section(Tests())
    limits: Limits = _section(Limits())


class VersionEntry(Pin, Fields):
    warning: v.Text | None = Field(None, description="Shown on the package's page.")


class PinnedRecipe(Pinned, VersionEntry):
    """One version of a recipe, its overrides merged in: the input of a build."""


class Versioned(Section):
    """A recipe's file, with all its versions."""

    name: v.PackageName
    versions: Mapping[str, Pin]

    @property
    def canonical_name(self) -> str:
        return canonicalize_name(self.name)

    def fields_at(self, version: str) -> dict[str, Any]:
        shared = self.model_dump(exclude_unset=True, exclude={"versions"})
        own = self.versions[version].model_dump(exclude_unset=True)
        return merge(shared, own) | {"version": version}

    def written_at(self, version: str, location: Location) -> Location:
        """Where the file sets a field of this version: in the version's entry, or for all versions."""
        own = self.versions[version].model_dump(exclude_unset=True)
        if location[0] not in PINS:
            for part in location:
                if not isinstance(own, dict) or part not in own:
                    return location
                own = own[str(part)]
        return ("versions", version, *location)


class Recipe(Versioned, Fields):
    """How to build one package for riscv64."""

    name: v.PackageName = Field(description="The package's name on the index.")
    versions: dict[v.VersionText, VersionEntry] = Field(
        min_length=1, description="Each version's pin, and any field that it overrides."
    )

    def at(self, version: str) -> PinnedRecipe:
        return PinnedRecipe.model_validate(self.fields_at(version))


def merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """Maps merge, the rest replaces. A source of another kind replaces the old kind."""
    merged = dict(base)
    for key, value in override.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            if key == "source" and value.keys() & set(SOURCE_KINDS):
                old = {name: kept for name, kept in old.items() if name not in SOURCE_KINDS}
            merged[key] = merge(old, value)
        else:
            merged[key] = value
    return merged
