"""The record of a job: what went in, what happened, what came out. All later commands read these."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from builder.disk import write_atomically
from builder.errors import InputError

RECORD_FORMAT = 1
RECORD_SUFFIX = ".record.json"
EXPLANATION_SUFFIX = ".explanation.txt"
"""Beside the log of a failed job, with the cause and the fix."""

BASELINE_CPU = "sifive-u54"
"""A plain rv64gc core: with it, QEMU traps the instructions that most boards lack."""
VECTOR_CPU = "rv64,v=true,vlen=256,vext_spec=v1.0"
"""With the vector and bit-manipulation extensions. QEMU 7 has no `max` for riscv64."""

Status = Literal["running", "built", "cached", "failed", "skipped", "cancelled"]
RecipeOrigin = Literal["workspace", "catalogue", "project", "none", "port"]
"""With `none` the recipe holds only the source, and with `port` also what porting learnt."""
TestLevel = Literal["smoke", "suite"]
DifferenceKind = Literal[
    "module", "program", "data", "library", "stubs", "license", "tag", "requirement", "size"
]
LOST_FEATURES: tuple[DifferenceKind, ...] = ("module", "program", "data", "library")
"""The differences that fail a job."""


class Fact(BaseModel):
    """Part of a record. Fields that a later release adds are ignored, not refused."""

    model_config = ConfigDict(frozen=True, extra="ignore")


class FileHash(Fact):
    filename: str
    sha256: str
    size: int | None = None


class Origin(Fact):
    """Where a source tree or a resource came from. URLs never hold credentials."""

    kind: Literal["sdist", "url", "git", "path", "debian"]
    url: str | None = None
    sha256: str | None = None
    commit: str | None = None
    debian: str | None = None
    """Debian's source package with its whole version, such as `tiff=4.7.0-3+deb13u3`."""


class LibraryInputs(Fact):
    """All that a library is made of, but for the image."""

    name: str
    version: str
    key: str
    """A hash over these, and over the keys of the libraries that it needs."""
    recipe: dict[str, Any]
    recipe_origin: RecipeOrigin
    source: Origin
    patches: tuple[FileHash, ...] = ()


class LibraryUsed(Fact):
    name: str
    version: str
    status: Literal["built", "cached"]


class Inputs(Fact):
    key: str = ""
    """A hash over every input, equal for two jobs exactly when they should give the same result."""
    build_key: str = ""
    """The same without `test` and `audit`: equal for two jobs that should compile the same wheel."""
    recipe: dict[str, Any] = {}
    """The recipe with this version's overrides merged in, and without what may be a token."""
    withheld: str | None = None
    """A hash of the scripts and variables that `recipe` shows only in part."""
    source: Origin | None = None
    source_state: str | None = None
    """For a folder: a hash of its order of file times, and of what git takes for changed or ignored."""
    resources: dict[str, Origin] = {}
    libraries: tuple[LibraryInputs, ...] = ()
    """Each after those that it needs."""
    patches: tuple[FileHash, ...] = ()
    source_date_epoch: int | None = None
    build_tag: str | None = None
    config_settings: dict[str, tuple[str, ...]] = {}
    """What a requirements file passed to the backend, over the recipe's own."""
    rvwheels: str = ""


class ImageUsed(Fact):
    name: str
    """As the user wrote it: `debian`, `manylinux` or a reference."""
    reference: str = ""
    digest: str = ""
    layer: str = ""
    """The id of the image that the wheel was built in: with its Pythons, system packages and updates."""
    packages: str = ""
    """A hash of the names and versions of that image's packages."""
    checked: str = ""
    """A mark of the archive's state, or of the time, at which those packages were the newest."""
    unchecked: str | None = None
    """Why those packages may lack security updates, as on a machine without a network."""


class Acceleration(Fact):
    used: Literal["exact", "compatible", "emulated", "native"]
    twin: str | None = None
    gcc: str | None = None
    """The release of a compatible twin's compiler."""
    binutils: str | None = None
    """Debian's version of a compatible twin's assembler and linker."""
    note: str | None = None


class RustUsed(Fact):
    toolchain: str
    """`system`, or the name of a rustup toolchain."""
    release: str | None = None
    locks: dict[str, str] = {}
    """The lock files that the source lacked and cargo resolved, by their path in it."""


class Host(Fact):
    architecture: str
    model: str = ""
    name: str = ""


class Requirement(Fact):
    name: str
    version: str
    filename: str
    sha256: str
    url: str | None = None
    wanted: str | None = None
    """For `build -r`: the application's version of this package. `version` equals it where it could."""


class StepTime(Fact):
    name: str
    """As in the diagram of docs/concepts/builds.md."""
    seconds: float
    ok: bool = True


class Finding(Fact):
    rule: str
    severity: Literal["error", "warning"]
    wheel: str
    file: str | None
    message: str
    waived: str | None = None
    """The reason given in `audit.allow`."""
    changes: dict[str, Any] = {}
    """The recipe fields that fix it and lose nothing, if there are such. Porting applies them."""

    @property
    def is_fatal(self) -> bool:
        return self.severity == "error" and not self.waived


class SuiteResult(Fact):
    """How the project's own tests went."""

    passed: int = 0
    failed: int = 0
    excused: int = 0
    not_run: int = 0
    """Skipped by the suite itself, too slow under emulation, or not reached in time."""
    failures: dict[str, str] = {}
    """The first of the failed tests, each with the line that says why."""
    excuses: dict[str, str] = {}
    """The first of the excused tests, each with its excuse."""

    def __str__(self) -> str:
        failed = f", {self.failed} failed" if self.failed else ""
        return f"{self.passed} passed{failed}, {self.excused} excused, {self.not_run} not run"


class Tested(Fact):
    python: str
    cpu: str | None
    """The emulated CPU, or None on a riscv64 host. The first test of each Python is on an rv64gc one."""
    requirements: tuple[Requirement, ...] = ()
    machine: Literal["container", "vm"] = "container"
    kernel: str | None = None
    """The riscv64 kernel's release, where there was one."""
    notes: tuple[str, ...] = ()
    """What the test could not show, such as a module that needs an optional package."""
    level: TestLevel = "suite"
    """As `--tests`."""
    has_script: bool = False
    """Whether the recipe's or the project's test script ran."""
    suite: SuiteResult | None = None


class WheelDifference(Fact):
    """How a wheel differs from upstream's wheel of the same version."""

    kind: DifferenceKind
    message: str
    names: tuple[str, ...] = ()
    """What upstream's wheel has, and this one lacks."""


class Comparison(Fact):
    """What the wheel was compared with, or else why with nothing."""

    wheel: str | None = None
    not_compared: str | None = None
    optional_pythons: tuple[str, ...] = ("cp315",)
    """The default Pythons that a release may lack, as upstream does. A record without it predates cp315."""


class BundledLibrary(Fact):
    filename: str
    """Its name inside the wheel. A library recipe that is linked statically gives its own name."""
    package: str | None = None
    version: str | None = None
    package_type: Literal["deb", "rpm", "recipe"] | None = None
    source_package: str | None = None
    source_version: str | None = None
    license: str | None = None
    license_files: tuple[str, ...] = ()
    copyleft: bool = False
    is_vendored: bool = False
    """Code in the project's source tree. `filename` is then its folder."""
    outside_files: tuple[tuple[str, str], ...] = ()
    """The build's folders of data or plug-ins that it names, each with the name of the largest file there."""


class CopyleftSource(Fact):
    """The source owed for bundled GPL or LGPL libraries. Files lie in `<wheelhouse>/sources/<package>/`."""

    package: str
    version: str | None = None
    libraries: tuple[str, ...] = ()
    files: tuple[FileHash, ...] = ()
    """Empty when the source could not be had."""
    problem: str | None = None


class Failure(Fact):
    step: str
    message: str
    cause: str = "unknown"
    """The id of the signature that `explain` matched."""
    infrastructure: bool = False
    """The machine or a service was at fault, not the package."""
    test_exit_code: int | None = None
    """Set if the test script ran, and failed."""
    timed_out: bool = False
    line: str | None = None
    """The log's first real error, if a command failed."""
    library: str | None = None
    """The library recipe whose build failed."""


class CacheUse(Fact):
    downloaded_bytes: int = 0
    compiler_hits: int = 0
    compiler_misses: int = 0


class EmulatedTime(Fact):
    """How long the programs of `before-all` and the build ran under QEMU. It is sampled, over all cores."""

    seconds: float
    programs: dict[str, float] = {}
    """The seconds of those that ran longest."""

    def __str__(self) -> str:
        programs = ", ".join(f"{name} {seconds:g} s" for name, seconds in self.programs.items())
        return f"{self.seconds:g} s were emulated" + (f": {programs}" if programs else "")


class Context(Fact):
    """The workspace's own revision and CI run, where known."""

    branch: str | None = None
    commit: str | None = None
    author: str | None = None
    pull_request: int | None = None
    url: str | None = None


class Record(Fact):
    format: int = RECORD_FORMAT
    id: str
    """Unique to one job of one run. A `running` record is later replaced by one with the same id."""
    run: str
    name: str
    version: str
    python: str
    status: Status
    reason: str | None = None
    """Why the job was skipped or cancelled."""
    trial: str | None = None
    """Set for unreleased code (`--ref`, `--pr`, `--source`). Such a wheel cannot be published."""
    compiled_in: str | None = None
    """The earlier run that compiled the wheel, if this job did not."""
    queued_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    inputs: Inputs = Inputs()
    recipe_origin: RecipeOrigin | None = None
    image: ImageUsed | None = None
    image_stood_in: bool = False
    """`auto` chose the built-in image, for want of the official one."""
    acceleration: Acceleration | None = None
    rust: RustUsed | None = None
    libraries: tuple[LibraryUsed, ...] = ()
    host: Host | None = None
    executor: str = "local"
    context: Context = Context()
    requirements: tuple[Requirement, ...] = ()
    steps: tuple[StepTime, ...] = ()
    emulated: EmulatedTime | None = None
    findings: tuple[Finding, ...] = ()
    comparison: Comparison | None = None
    differences: tuple[WheelDifference, ...] = ()
    tested: tuple[Tested, ...] = ()
    bundled: tuple[BundledLibrary, ...] = ()
    copyleft_sources: tuple[CopyleftSource, ...] = ()
    outputs: tuple[FileHash, ...] = ()
    failure: Failure | None = None
    """A skipped job has one too, if it was tried on a Python that upstream does not support."""
    cache: CacheUse = CacheUse()
    log: str | None = None


def record_path(wheel: Path) -> Path:
    return wheel.with_name(wheel.name + RECORD_SUFFIX)


def record_beside_log(log: Path) -> Path:
    return log.with_name(log.stem + RECORD_SUFFIX)


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, record.model_dump_json(indent=1) + "\n")


def read_record(path: Path) -> Record:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot read the record: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a record: {error}") from error
    found = document.get("format") if isinstance(document, dict) else None
    if isinstance(found, int) and found > RECORD_FORMAT:
        raise InputError(f"{path}: record format {found} is newer than this release", "upgrade rvwheels")
    try:
        return Record.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{path}: not a record: {field}: {first['msg']}") from error
