"""The mounts and variables of any container that compiles, be it a package or a library."""

from dataclasses import dataclass

from builder.containers.engine.container import Mount
from builder.containers.engine.emulation import cpuinfo_mounts
from builder.containers.spec import ContainerSpec
from builder.pipeline.environment.compiler_cache import CompilerCache
from builder.pipeline.environment.outside import Outside, replacing_fetch_content
from builder.pipeline.environment.variables import build_variables, script_variables
from builder.recipe.model import Pinned
from builder.record import BASELINE_CPU
from builder.sources.tree import Sources


@dataclass(frozen=True)
class Workbench:
    mounts: tuple[Mount, ...]
    variables: dict[str, str]
    """All but the recipe's own `env`."""


def own_interpreter(spec: ContainerSpec, python: str) -> str:
    """For our own scripts in the container: the one for the host's CPU, if there is one."""
    host = spec.host_python(python)
    return host.executable if host else spec.facts.pythons[python].executable


def workbench_for(
    spec: ContainerSpec,
    recipe: Pinned,
    sources: Sources,
    outside: Outside,
    ccache: CompilerCache,
    *,
    python: str,
    venv: str,
) -> Workbench:
    folder, host = outside.folder, spec.host_python(python)
    common = script_variables(
        spec.facts.env_for_containers, venv, recipe.version, sources.origin.commit or "", spec.cores
    )
    variables = {
        **build_variables(common, sources.epoch),
        **({} if outside.has_network else {"PIP_NO_INDEX": "1"}),
        "QEMU_CPU": BASELINE_CPU,  # or a probe would find what the tests' CPU and most boards lack
        **spec.toolchain.env,
        **ccache.env,
        **sources.env,
        **replacing_fetch_content(recipe.resources, folder),
    }
    mounts = (
        *folder.mounts,
        *cpuinfo_mounts(folder.private, spec.cores),
        *spec.toolchain.twin_mounts,
        *(host.mounts if host else ()),
        *ccache.mounts,
        *outside.mounts,
    )
    return Workbench(mounts, variables | outside.variables(variables["PATH"]))
