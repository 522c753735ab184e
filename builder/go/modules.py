"""Fetching a project's Go modules on the host, for a build that has no network."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from builder.errors import FailedError, NotReadyError
from builder.go.project import GoModule
from builder.go.toolchains import Go

_TARGET = {"GOOS": "linux", "GOARCH": "riscv64", "CGO_ENABLED": "1"}


def fetch_modules(go: Go, modules: Sequence[GoModule], store: Path, tell: Callable[[str], None]) -> Path:
    """Returns a folder that can serve as a proxy. Go checks each download against go.sum."""
    served = store / "cache/download"
    served.mkdir(parents=True, exist_ok=True)
    store.touch()  # `cache prune` goes by last use
    proxies = without_direct(go.run("env", "GOPROXY", cwd=store))
    env = {**_TARGET, "GOMODCACHE": str(store), "GOPROXY": proxies}
    for module in modules:
        try:
            _fetch(go, module, env)
        except NotReadyError as error:
            if "checksum mismatch" in error.message:
                raise FailedError(error.message, "if the new module is trustworthy, patch go.sum") from error
            if module is modules[0]:
                raise
            # It may well be an example or a tool, which the build never enters.
            tell(f"warning: the Go modules of {module.folder.name} were not fetched: {error.message}")
    return served


def _fetch(go: Go, module: GoModule, env: Mapping[str, str]) -> None:
    if module.is_vendored:
        return
    if module.lists_all_it_needs:
        go.run("mod", "download", cwd=module.folder, env=env)
    go.run("list", "-e", "-deps", "./...", cwd=module.folder, env=env)


def without_direct(proxies: str) -> str:
    """With `direct`, a project's go.mod would choose which servers the host talks to."""
    kept = [entry for entry in re.findall(r"[^,|]+[,|]?", proxies) if entry.strip(",| ") != "direct"]
    return "".join(kept).rstrip(",|") or "off"
