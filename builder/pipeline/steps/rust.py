"""The rust step: lock files, crates and a compiler, on the folder that no container has seen yet."""

import time
from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from builder.containers.twin.python import TOOL_MINOR
from builder.disk import write_atomically
from builder.errors import FailedError, InputError, NotReadyError, RvwheelsError
from builder.pipeline.events import Log
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.record import Acceleration, RustUsed
from builder.rust import rustup
from builder.rust.cargo_settings import DEFAULT_ID, user_settings
from builder.rust.choice import SYSTEM, RustVersion, candidates
from builder.rust.crates import CrateSupply, supply_crates
from builder.rust.locking import as_patch, compiled_crates, resolve_locks
from builder.rust.project import CargoProject, ToolchainFile, read_cargo_project
from builder.rust.toolchains import Rust, RustSupply
from builder.sources.layout import leaves, set_time
from builder.store.entries import NoteEntry

_BACKENDS = {"maturin", "setuptools-rust"}
_QUICK_REFUSAL_SECONDS, _LEFT_ALONE_SECONDS = 2, 3600
_NOT_EXACT = "Rust ran on the host's CPU, so the bytes can differ from an emulated or native build"


def is_wanted(build: PreparedBuild) -> bool:
    return bool(build.recipe.build.rust or _BACKENDS & build.required_names)


def with_rust(run: Run, build: PreparedBuild, log: Log) -> tuple[PreparedBuild, RustUsed, Acceleration]:
    spec, own, before = build.spec, build.driver.project, build.spec.toolchain.acceleration
    project = read_cargo_project(own.root, own.subdir, own.document)
    # Rust needs no twin of the C compiler. Only the promise of the emulated bytes keeps it from the host.
    has_tools = spec.host_python(f"cp3{TOOL_MINOR}") is not None
    on_host_cpu = before.used in ("exact", "compatible") or (has_tools and run.accel != "exact")
    compilers = RustSupply(spec, on_host_cpu, not run.options.reuses_results, log.write)

    locks = build.plan.rust.locks if build.plan.rust else _resolved(run, build, project, compilers, log)
    for name, text in locks.items():
        if leaves(file := project.root / name, project.root):
            raise FailedError(f"{name} leads out of the source tree")
        file.write_text(text)
        set_time(file, build.sources.epoch)
    crates = supply_crates(spec.engine.cache, project, network=build.recipe.build.network, tell=log.tell)
    crates.configure(build.folder)
    rust = _compiler(run, build, project, _needed(build, project, crates, compilers), compilers, log)

    caveat = _NOT_EXACT if on_host_cpu else "Rust is emulated" if before.used != "native" else None
    log.tell(note := "; ".join(filter(None, [rust.description, caveat])))
    after = before.model_copy(
        update={
            "used": "compatible" if on_host_cpu else before.used,
            "note": "; ".join(filter(None, [before.note, note])),
        }
    )
    build = replace(build, spec=replace(spec, image=rust.image), rust=(*rust.mounts, *crates.mounts))
    return build, RustUsed(toolchain=rust.toolchain, release=rust.release, locks=locks), after


def _resolved(
    run: Run, build: PreparedBuild, project: CargoProject, compilers: RustSupply, log: Log
) -> dict[str, str]:
    if not project.unlocked or (source := user_settings().source_for(DEFAULT_ID)).kind == "directory":
        return {}
    rust = _compiler(run, build, project, RustVersion.of(project.crates), compilers, log)
    try:
        locks = resolve_locks(build.spec, rust, project, source, log.write)
    except FailedError:
        if not build.recipe.build.network:
            raise
        log.tell("warning: cargo will resolve the crates in the build, so no lock file is recorded")
        return {}
    recipe = build.recipe
    patch = run.folder / f"{recipe.canonical_name}-{recipe.version}-cargo-lock.patch"
    write_atomically(patch, as_patch(locks))
    log.tell(
        f"the source has no Cargo.lock; to pin today's crates, "
        f"copy {patch} to patches/{recipe.canonical_name}/{recipe.version}/"
    )
    return locks


def _needed(
    build: PreparedBuild, project: CargoProject, crates: CrateSupply, compilers: RustSupply
) -> RustVersion:
    if pin := build.plan.rust:
        is_packaged = pin.toolchain == SYSTEM and pin.release
        return RustVersion(Version(str(pin.release)), "the recorded build") if is_packaged else RustVersion()
    needed = RustVersion.of(crates.manifests)
    if build.recipe.build.rust not in (None, SYSTEM) or not compilers.packaged:
        return needed
    if needed.least > (newest := max(compilers.packaged)):
        compiled = compiled_crates(build.spec, compilers.get(newest), project, crates)
        if compiled is not None:
            return RustVersion.of(each for each in crates.manifests if (each.name, each.version) in compiled)
    return needed


def _compiler(
    run: Run,
    build: PreparedBuild,
    project: CargoProject,
    needed: RustVersion,
    compilers: RustSupply,
    log: Log,
) -> Rust:
    asked = build.plan.rust.toolchain if build.plan.rust else build.recipe.build.rust
    file = ToolchainFile() if build.recipe.build.rust else project.toolchain_file
    packaged = list(compilers.packaged) if asked in (None, SYSTEM) else []
    problem = None
    for choice in candidates(asked, file, needed.least, packaged, is_promised=project.states_rust_version):
        is_free_to_choose = isinstance(choice, Version) and not asked and not problem
        try:
            rust = _faster(run, compilers, choice, log) if is_free_to_choose else None
            rust = rust or compilers.get(choice, file.components)
        except (InputError, NotReadyError) as error:
            if asked or not isinstance(choice, str):
                raise
            problem = error
            continue
        if problem:
            log.tell(f"warning: Rust {rust.release} is used in place of the project's own: {problem.message}")
        return rust
    raise _none_fits(file, needed, packaged, problem)


def _faster(run: Run, compilers: RustSupply, packaged: Version | str, log: Log) -> Rust | None:
    """rustup's build of the same release is optimised with profiles. Debian's takes half as long again."""
    server, start = rustup.server(), time.time()
    last_silence = run.store.get(NoteEntry.RUSTUP, server, float) or 0
    if not compilers.on_host_cpu or start - last_silence < _LEFT_ALONE_SECONDS:
        return None
    try:
        return compilers.get(".".join(str(packaged).split(".")[:2]))
    except (InputError, NotReadyError) as error:
        log.line(f"rustup's faster build of this Rust cannot be had: {error.message}")
    if time.time() - start > _QUICK_REFUSAL_SECONDS:
        run.store.put(NoteEntry.RUSTUP, server, time.time())
    return None


def _none_fits(
    file: ToolchainFile, needed: RustVersion, packaged: Sequence[Version], problem: RvwheelsError | None
) -> NotReadyError:
    is_too_old = not packaged or needed.least > max(packaged)
    wanted = (
        f"{needed.crate} needs Rust {needed.least}"
        if needed.crate and is_too_old
        else f"the project's toolchain file asks for Rust {file.channel or 'stable'}"
    )
    offered = f"the system's packages have {' and '.join(map(str, sorted(packaged))) or 'none'}"
    if problem is None:
        return NotReadyError(
            f"{wanted}, and {offered}", "leave build.rust out, to get it from rustup's server"
        )
    other = "build an older release" if is_too_old else "try the system's with build: {rust: system}"
    return NotReadyError(
        f"{wanted}; {offered}, and rustup's server gave none: {problem.message}",
        f"check the network and RUSTUP_DIST_SERVER, or {other}",
    )
