"""Go and its modules, as a build container gets them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from builder.cache import code_key, folder_once
from builder.containers.engine.container import HOME, Mount
from builder.go.toolchains import Go

BIN = f"{HOME}/go-bin"

_PROXY = f"{HOME}/go-modules"


@dataclass(frozen=True)
class GoSupply:
    go: Go
    modules: Path
    """A folder that can serve as a proxy."""
    folders: tuple[str, ...]
    """Those of the source that have a go.mod."""

    def mounts(self, cache: Path) -> list[Mount]:
        def fill(folder: Path) -> None:
            shutil.copyfile(Path(__file__).with_name("go.sh"), folder / "go")
            (folder / "go").chmod(0o755)

        wrapper = folder_once(cache / "twins" / f"go-bin-{code_key('go/go.sh')[:16]}", fill)
        return [Mount(wrapper, BIN), Mount(self.go.root, f"{HOME}/go"), Mount(self.modules, _PROXY)]

    def variables(self, cores: int, *, has_network: bool, debug_info: bool) -> dict[str, str]:
        variables = {"GOMAXPROCS": str(cores), "GOFLAGS": "" if debug_info else "-ldflags=-w"}
        if not has_network:
            # The host has asked the database of checksums about whatever go.sum lacks.
            variables |= {"GOPROXY": f"file://{_PROXY}", "GOSUMDB": "off"}
        return variables
