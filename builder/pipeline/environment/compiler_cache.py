"""ccache: one folder for each package and owner, so that no build can alter what another's gets."""

from collections import Counter
from dataclasses import dataclass

from builder.cache import key_of
from builder.containers.engine.container import HOME, Mount
from builder.containers.job_folder import JOB, JobFolder
from builder.containers.spec import ContainerSpec
from builder.containers.twin.toolchain import ccache_tools, compiler_mounts
from builder.pipeline.plan import Options
from builder.record import CacheUse

MAX_SIZE = "5G"

_FOLDER = f"{HOME}/ccache-store"
STATISTICS = "ccache.stats"


@dataclass(frozen=True)
class CompilerCache:
    mounts: tuple[Mount, ...]
    env: dict[str, str]


def compiler_cache(
    spec: ContainerSpec,
    package: str,
    owner: str,
    surroundings: str | None,
    options: Options,
    *,
    debug_info: bool = False,
) -> CompilerCache:
    """Without a key of the `surroundings`, each file is preprocessed to look it up, which is slower."""
    ccache = None if options.no_cache else ccache_tools(spec.engine, spec.toolchain)
    mounts = compiler_mounts(spec.engine, spec.image, spec.toolchain, ccache, debug_info=debug_info)
    if ccache is None:
        return CompilerCache(tuple(mounts), {})
    # Unreleased code, perhaps a stranger's, must not feed a release.
    name = f"{package}@{owner[:16]}" + ("-trial" if options.trial else "")
    folder = spec.engine.cache / "ccache" / name
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()  # `cache prune` goes by last use
    facts = spec.facts
    compilers = [
        f"{name}={version}"
        for name, version in sorted(facts.packages.items())
        if name.startswith(("gcc", "binutils", "clang"))
    ]
    identity = key_of(spec.image.digest, compilers, spec.toolchain.acceleration.twin, surroundings)
    env = {
        "CCACHE_DIR": _FOLDER,
        "CCACHE_TEMPDIR": "/tmp/ccache",
        "CCACHE_MAXSIZE": MAX_SIZE,
        # The driver's own file says nothing of the twin behind it.
        "CCACHE_COMPILERCHECK": f"string:{identity}",
        # Every job's files are freshly copied, and nothing changes them while they are compiled.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        "CCACHE_STATSLOG": f"{JOB}/{STATISTICS}",
        "CCACHE_NOINODECACHE": "1",
        "CCACHE_DEPEND" if surroundings else "CCACHE_NODIRECT": "1",
    }
    return CompilerCache((*mounts, Mount(folder, _FOLDER, writable=True)), env)


def count_hits(folder: JobFolder) -> CacheUse:
    seen = Counter(folder.read(STATISTICS).split() if STATISTICS in folder.names(".") else ())
    hits = seen[b"direct_cache_hit"] + seen[b"preprocessed_cache_hit"]
    return CacheUse(compiler_hits=hits, compiler_misses=seen[b"cache_miss"])
