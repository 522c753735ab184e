"""A workspace: its folders, and its settings from variables, its own file and the user's file."""

import difflib
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

import platformdirs
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from builder.cache import key_of
from builder.disk import parse_toml
from builder.errors import InputError
from builder.image_kinds import AUTO, MANYLINUX, kind_of
from builder.pythons import check_python, oldest_first
from builder.recipe.loading import recipe_files
from builder.recipe.model import Fields, PinnedRecipe
from builder.recipe.values import Duration, Size

Accel = Literal["auto", "exact", "compatible", "off"]
TestMachine = Literal["container", "vm"]


def _dashed(name: str) -> str:
    return name.replace("_", "-")


def _command(text: str) -> str:
    if not shlex.split(text):
        raise ValueError("expected a command")
    return text


SlurmName = Annotated[str, Field(pattern=r"^[\w.,+-]+$")]


class Settings(BaseModel):
    """The settings. Each key is also a variable: `extra-indexes` is RVWHEELS_EXTRA_INDEXES."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=_dashed)

    image: str = Field(AUTO, description="Image for recipes that name none.")
    manylinux_image: str | None = Field(
        None, description="The reference that `manylinux` stands for, in place of cibuildwheel's pin."
    )
    pythons: tuple[Annotated[str, AfterValidator(check_python)], ...] = Field(
        (), description="Pythons for recipes that name none, in place of the image's default set."
    )
    accel: Accel = Field("auto", description="How the compiler runs, as `--accel`.")
    test_machine: TestMachine = Field("container", description="Where tests run: `container` or `vm`.")
    tests: Literal["smoke", "suite"] = Field("suite", description="Which tests run, as `--tests`.")
    catalogue: bool = Field(True, description="Use the recipes that ship with rvwheels where there is none.")
    jobs: PositiveInt | None = Field(None, description="Cores for a whole run. Default: all.")
    out: str = Field("wheelhouse", description="Where wheels are delivered, relative to the workspace.")
    extra_indexes: tuple[str, ...] = Field((), description="Further indexes for requirements.")
    runner: str = Field(
        "ubuntu-24.04", min_length=1, description="CI runner label: x86_64 with the twin, or a riscv64 one."
    )
    native_runner: str = Field(
        "ubuntu-24.04-riscv", min_length=1, description="The riscv64 runner's label, for `limits.native`."
    )
    executor: Literal["local", "dask", "slurm"] = Field(
        "local", description="Where to build: local, dask or slurm."
    )
    scheduler: str | None = Field(None, description="The Dask scheduler's address.")
    worker_wait: Duration = Field("5m", description="How long a Dask run waits while it has no worker.")
    slurm_partition: SlurmName | None = Field(None, description="The partition. Default: the cluster's.")
    slurm_native_partition: SlurmName | None = Field(None, description="riscv64 nodes, for `limits.native`.")
    slurm_account: SlurmName | None = Field(None, description="The account. Default: the user's.")
    slurm_time: Duration | None = Field(
        None, description="The most time that a job asks for. Default: `limits.timeout` and 30 minutes."
    )
    slurm_memory: Size | None = Field(None, description="Memory for recipes without `limits.memory`.")
    slurm_cores: PositiveInt = Field(2, description="Cores for each job, unless `limits.jobs` is lower.")
    slurm_max_jobs: PositiveInt = Field(200, description="The most jobs that a run has in the queue.")
    slurm_python: str | None = Field(
        None, description="A shell command that starts Python on a node. Default: this Python's path."
    )
    logs_to: str | None = Field(None, description="Where the logs of failures are copied, as `--logs-to`.")
    log_analyzer: Annotated[str, AfterValidator(_command)] | None = Field(
        None, description="A command that reads a failed job's log on standard input, and answers."
    )
    log_analyzer_timeout: Duration = Field("2m", description="How long `log-analyzer` may take for one log.")
    cache_size: Size = Field("20G", description="The size that the cache is cut back to after a run.")
    layers_size: Size = Field("10G", description="The size that cached image layers are cut back to.")
    logs_size: Size = Field("1G", description="The size that a workspace's old logs are cut back to.")


SETTINGS = [_dashed(name) for name in Settings.model_fields]
RECIPE_FIELDS = [_dashed(name) for name in Fields.model_fields]
WORKSPACE_SETTINGS = (
    "image",
    "manylinux-image",
    "pythons",
    "accel",
    "test-machine",
    "tests",
    "catalogue",
    "jobs",
    "extra-indexes",
    "runner",
    "native-runner",
)
"""What a workspace's own file may set. A stranger may have written that file, so none of these runs a
command, or says where logs, wheels or builds are sent."""


@dataclass(frozen=True)
class Workspace:
    root: Path
    settings: Settings
    cache: Path
    overridden: frozenset[str] = frozenset()
    """The settings that came from a variable, and so outrank a recipe."""
    ignored: tuple[str, ...] = ()
    """The settings in the workspace's own file that only the user may make."""
    place: tuple[str, ...] | None = None
    """For a worker's temporary copy: what tells the coordinator's workspace from any other."""
    auto_image: str = MANYLINUX.name
    """What `auto` means. Only a run that is about to start containers finds out that it must differ."""

    @property
    def recipes(self) -> Path:
        return self.root / "recipes"

    @property
    def patches(self) -> Path:
        return self.root / "patches"

    @property
    def packages(self) -> Path:
        return self.root / "packages"

    @property
    def wheelhouse(self) -> Path:
        return self.root / self.settings.out

    @property
    def state(self) -> Path:
        """The folder for logs, records and locks. Builds in a read-only workspace use one in the cache."""
        own = self.root / ".rvwheels"
        if os.access(own if own.exists() else self.root, os.W_OK):
            return own
        return own if own.exists() and not self._spare_state.exists() else self._spare_state

    @property
    def _spare_state(self) -> Path:
        return self.cache / "workspaces" / key_of(self.root)[:16]

    def make_state_writable(self) -> None:
        if self.state.exists() and not os.access(self.state, os.W_OK):
            self._spare_state.mkdir(parents=True, exist_ok=True)

    @property
    def requirements(self) -> Path:
        """Holds the wheels that were built for a project's build or tests, and are no part of its release."""
        return self.state / "requirements"

    @property
    def runs(self) -> Path:
        """Holds `<run id>/<name>-<version>-<python>.log` and `.record.json` for every job."""
        return self.state / "runs"

    def image_for(self, recipe: PinnedRecipe | None, flag: str | None = None) -> str:
        """Never `auto`."""
        return self.auto_image if self.is_auto(recipe, flag) else self._asked_image(recipe, flag)

    def is_auto(self, recipe: PinnedRecipe | None, flag: str | None = None) -> bool:
        return self._asked_image(recipe, flag) == AUTO

    def _asked_image(self, recipe: PinnedRecipe | None, flag: str | None) -> str:
        from_recipe = recipe.image if recipe and "image" not in self.overridden else None
        return flag or from_recipe or self.settings.image

    def test_machine_for(self, recipe: PinnedRecipe, flag: TestMachine | None = None) -> TestMachine:
        from_recipe = None if "test-machine" in self.overridden else recipe.test.machine
        return flag or from_recipe or self.settings.test_machine

    def pythons_for(self, recipe: PinnedRecipe, image: str, flag: tuple[str, ...] = ()) -> tuple[str, ...]:
        return oldest_first(self.named_pythons(recipe, flag) or kind_of(image).default_pythons)

    def named_pythons(self, recipe: PinnedRecipe | None, flag: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Empty if the choice is left to the image."""
        from_recipe = recipe.pythons if recipe and "pythons" not in self.overridden else ()
        return flag or from_recipe or self.settings.pythons


def cache_folder() -> Path:
    chosen = os.environ.get("RVWHEELS_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("rvwheels")


def user_settings_file() -> Path:
    return platformdirs.user_config_path("rvwheels") / "config.toml"


def open_workspace(root: Path) -> Workspace:
    """A variable outranks the workspace's file, which outranks the user's."""
    if not root.is_dir():
        raise InputError(f"{root}: the workspace is not a folder")
    users_file, own_file = user_settings_file(), root / "pyproject.toml"
    users, own, variables = _read_toml(users_file), _workspace_table(own_file), _from_variables()
    ignored = []
    if not _is_trusted(root):
        ignored = [key for key in own if key in SETTINGS and key not in WORKSPACE_SETTINGS]
    own = {key: value for key, value in own.items() if key not in ignored}

    _check(users, lambda key: f"{users_file}: {key}")
    _check(own, lambda key: f"{own_file}: [tool.rvwheels] {key}")
    _check(variables, _variable)
    # A workspace's indexes must not push out the user's private ones.
    indexes = [*users.get("extra-indexes", ()), *own.get("extra-indexes", ())]
    settings = Settings.model_validate(users | own | {"extra-indexes": indexes} | variables)
    return Workspace(root.resolve(), settings, cache_folder(), frozenset(variables), tuple(ignored))


def _is_trusted(root: Path) -> bool:
    """Whether the user has named this very folder as one whose settings are the user's own."""
    named = os.environ.get("RVWHEELS_TRUSTED_WORKSPACE", "")
    return Path(named).is_absolute() and Path(named).resolve() == root.resolve()


def _check(values: dict[str, Any], place_of: Callable[[str], str]) -> None:
    try:
        Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        where = place_of(key)
        if first["type"] != "extra_forbidden":
            raise InputError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from error
        if key in RECIPE_FIELDS:
            raise InputError(f"{where}: this is a recipe field, no setting", "put it in a recipe") from error
        if key == "tool":
            raise InputError(f"{where}: here settings stand at the top", "remove [tool.rvwheels]") from error
        nearest = difflib.get_close_matches(key, SETTINGS + RECIPE_FIELDS, 1)
        suggestion = f'; did you mean "{nearest[0]}"?' if nearest else ""
        raise InputError(f"{where}: unknown setting{suggestion}") from error


def _variable(key: str) -> str:
    return "RVWHEELS_" + key.upper().replace("-", "_")


def _from_variables() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, field in Settings.model_fields.items():
        if text := os.environ.get(_variable(name)):
            is_list = get_origin(field.annotation) is tuple
            found[_dashed(name)] = text.replace(",", " ").split() if is_list else text
    return found


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return parse_toml(file.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: {error}") from error


def _workspace_table(file: Path) -> dict[str, Any]:
    tools = _read_toml(file).get("tool", {})
    table = tools.get("rvwheels", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise InputError(f"{file}: [tool.rvwheels] must be a table")
    # In a project's own file the table also holds recipe fields, which `build PATH` reads and checks.
    settings = {key: value for key, value in table.items() if key in SETTINGS or key not in RECIPE_FIELDS}
    return table if settings != table and recipe_files(file.parent / "recipes") else settings
