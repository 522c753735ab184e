"""Where `build` runs its builds, going by its flags and the settings."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from builder.dispatch.executor import Executor, Machines, ThisMachine
from builder.errors import InputError, NotReadyError
from builder.fleet.options import ExecutorOptions
from builder.pipeline.run import Run
from builder.workspace import Settings


def choose_machines(
    settings: Settings, flag: str | None, scheduler: str | None, refresh_image: bool, yes: bool, shell: bool
) -> Machines:
    executor = str(flag or settings.executor)
    if scheduler and executor != "dask":
        raise InputError("--scheduler is for Dask", "add --executor dask")
    if executor == "local":
        return ThisMachine(refresh_image)
    if executor == "dask" and not (scheduler or settings.scheduler):
        raise InputError("--executor dask needs a scheduler", "give --scheduler ADDRESS")
    if shell:
        raise InputError("--shell-on-failure needs --executor local")
    return ClusterMachines(ExecutorOptions(executor, scheduler or settings.scheduler, refresh_image, yes))


@dataclass(frozen=True)
class ClusterMachines:
    choice: ExecutorOptions

    @property
    def name(self) -> str:
        return self.choice.executor

    def open(self, run: Run) -> AbstractContextManager[Executor]:
        try:
            if self.name == "dask":
                from builder.fleet.remote.dask import open_dask

                return open_dask(run, self.choice)
            from builder.fleet.remote.slurm import open_slurm

            return open_slurm(run, self.choice)
        except ImportError as error:
            raise NotReadyError(
                f"--executor {self.name} needs {error.name}",
                f"add the extra rvwheels[{self.name}]: pipx install --force '.[{self.name}]'",
            ) from error
