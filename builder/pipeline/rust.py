"""`build.rust`: choosing a build's Rust and crates, and handing them to its containers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from builder.containers.engine.container import Mount, Sink
from builder.containers.job_folder import JOB, JobFolder
from builder.errors import NotReadyError
from builder.pipeline.events import Message
from builder.pipeline.journal import Journal, shared_step
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.project import Project
from builder.pipeline.site import Site
from builder.pipeline.variables import prepend
from builder.pipeline.workbench import Workbench
from builder.recipe.model import PinnedRecipe
from builder.rust.crates import supply_crates
from builder.rust.toolchains import BIN, SYSTEM, TRIPLE, Rust, debian_rust, image_rust, rustup_rust

_BACKENDS = {"maturin", "setuptools-rust"}
_CARGO_HOME = "rust/cargo"
_NOT_EXACT = "Rust ran on the host's CPU, so the bytes can differ from an emulated or native build"


@dataclass(frozen=True)
class RustSupply:
    mounts: tuple[Mount, ...]

    def equip(self, bench: Workbench) -> None:
        bench.extra_mounts = (*bench.extra_mounts, *self.mounts)
        bench.extra_env = {
            **bench.extra_env,
            **prepend(bench.base_env, "PATH", BIN),
            "CARGO_HOME": f"{JOB}/{_CARGO_HOME}",
            # Also where it is the host: paths under target/ and the reach of RUSTFLAGS then never vary.
            "CARGO_BUILD_TARGET": TRIPLE,
        }


def wanted_rust(recipe: PinnedRecipe, project: Project) -> str | None:
    names = (re.split(r"[^\w.-]", text.strip())[0] for text in (*project.requires, *recipe.build.requires))
    return recipe.build.rust or (SYSTEM if _BACKENDS & set(map(canonicalize_name, names)) else None)


def prepare_rust(
    build: PlannedBuild,
    site: Site,
    folder: JobFolder,
    project: Project,
    journals: Sequence[Journal],
    log: Sink,
) -> tuple[Site, RustSupply | None]:
    """Once for a build, on the folder that no container has seen yet."""
    if (name := wanted_rust(build.recipe, project)) is None:
        return site, None

    def tell(text: str) -> None:
        log(f"{text}\n".encode())
        journals[0].run.report(Message(f"{build.label}: {text}"))

    with shared_step(journals, build.label, "rust"):
        network = build.recipe.build.network
        crates, config = supply_crates(site.session.cache, folder, project, network=network, tell=tell)
        (folder.shared / _CARGO_HOME).mkdir(parents=True)
        (folder.shared / _CARGO_HOME / "config.toml").write_text(config)
        acceleration, options = site.toolchain.acceleration, journals[0].run.options
        has_twin = acceleration.used in ("exact", "compatible")
        if name != SYSTEM:
            refresh = options.force or options.no_cache
            rust = rustup_rust(site.session, site.image, name, on_host_cpu=has_twin, refresh=refresh)
        else:
            rust = _system_rust(site, has_twin, log)
        notes = [acceleration.note, rust.description]
        if rust.on_host_cpu:
            notes.append(_NOT_EXACT)
            acceleration = acceleration.model_copy(update={"used": "compatible"})
        elif has_twin:
            notes.append("Rust is emulated")
        tell("; ".join(filter(None, notes[1:])))
        for journal in journals:
            journal.note(
                acceleration=acceleration.model_copy(update={"note": "; ".join(filter(None, notes))})
            )
    return replace(site, image=rust.image), RustSupply((*rust.mounts, *crates))


def _system_rust(site: Site, has_twin: bool, log: Sink) -> Rust:
    if has_twin and site.image.name == "debian":
        try:
            return debian_rust(site.session, site.image)
        except NotReadyError as error:
            log(f"no Rust for the host's CPU: {error.message}\n".encode())
    return image_rust(site.session, site.image, log)
