"""The go step: a release of Go and the project's modules, on the folder that no container has seen yet."""

from dataclasses import replace

from packaging.version import Version

from builder.containers.engine.emulation import is_native
from builder.go.modules import fetch_modules
from builder.go.project import modules_in
from builder.go.supply import GoSupply
from builder.go.toolchains import debians_go, upstreams_go
from builder.pipeline.events import Log
from builder.pipeline.owner import owner_of
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild

_BACKENDS = {"setuptools-golang"}


def is_wanted(build: PreparedBuild) -> bool:
    return bool(build.recipe.build.go or _BACKENDS & build.required_names)


def with_go(run: Run, build: PreparedBuild, log: Log) -> PreparedBuild:
    spec, root, asked = build.spec, build.driver.project.root, build.recipe.build.go
    engine, modules = spec.engine, modules_in(root)
    fetching = compiling = debians_go(engine, spec.image.digest)
    least = max((module.least for module in modules), default=fetching.release)
    if asked and asked != "auto":
        fetching = compiling = upstreams_go(engine, fetching, Version(asked))
    elif least > fetching.release:
        fetching = compiling = upstreams_go(engine, fetching, least)
    elif not (spec.toolchain.uses_host_tools or is_native()):
        compiling = debians_go(engine, spec.image.digest, "riscv64")
    log.tell(f"{compiling.origin} Go {compiling.release}")

    # One store for each package and owner: a build must not read another's private modules.
    owner = owner_of(run.workspace, build.recipe)
    store = engine.cache / "go" / f"{build.recipe.canonical_name}@{owner[:16]}"
    served = fetch_modules(fetching, modules, store, log.tell)
    folders = tuple(str(module.folder.relative_to(root)) for module in modules)
    return replace(build, go=GoSupply(compiling, served, folders))
