"""ccache: one folder for each package, so that no build can alter what another gets."""

from collections import Counter
from dataclasses import dataclass

from builder.cache import key_of
from builder.containers.engine.container import HOME, Mount
from builder.containers.job_folder import JOB, JobFolder
from builder.containers.twin.toolchain import ccache_kit, compiler_mounts
from builder.pipeline.journal import Journal
from builder.pipeline.run import Run
from builder.pipeline.site import Site

MAX_SIZE = "5G"

_FOLDER = f"{HOME}/ccache-store"
_STATISTICS = "ccache.stats"


@dataclass(frozen=True)
class CompilerCache:
    mounts: tuple[Mount, ...]
    env: dict[str, str]


def compiler_cache(run: Run, site: Site, package: str) -> CompilerCache:
    kit = None if run.options.no_cache else ccache_kit(site.session, site.toolchain)
    mounts = compiler_mounts(site.session, site.image, kit)
    if kit is None:
        return CompilerCache(tuple(mounts), {})
    # Unreleased code, perhaps a stranger's, must not feed a release.
    folder = run.workspace.cache / "ccache" / (f"{package}@trial" if run.options.trial else package)
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()  # `cache prune` goes by last use
    facts = site.image.facts
    compilers = [
        f"{name}={version}"
        for name, version in sorted(facts.packages.items())
        if name.startswith(("gcc", "binutils"))
    ]
    identity = key_of(site.image.digest, compilers, site.toolchain.acceleration.twin)
    env = {
        "CCACHE_DIR": _FOLDER,
        "CCACHE_TEMPDIR": "/tmp/ccache",
        "CCACHE_MAXSIZE": MAX_SIZE,
        # The driver's own file says nothing of the twin behind it.
        "CCACHE_COMPILERCHECK": f"string:{identity}",
        # Every job's files are freshly copied, and nothing changes them while they are compiled.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        "CCACHE_STATSLOG": f"{JOB}/{_STATISTICS}",
        "CCACHE_NOINODECACHE": "1",
        "CCACHE_DEPEND": "1",
    }
    return CompilerCache((*mounts, Mount(folder, _FOLDER, writable=True)), env)


def count_hits(folder: JobFolder, journal: Journal) -> None:
    if _STATISTICS in folder.names("."):
        seen = Counter(folder.read(_STATISTICS).split())
        hits = seen[b"direct_cache_hit"] + seen[b"preprocessed_cache_hit"]
        journal.count(compiler_hits=hits, compiler_misses=seen[b"cache_miss"])
