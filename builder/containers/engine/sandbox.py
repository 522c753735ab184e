"""What a container may and may not do. Every container gets these limits, whoever creates it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from builder.containers.engine.container import Mount

_DROPPED_CAPABILITIES = ("MKNOD", "NET_RAW")
_LOG_DRIVER = "none"
_STOP_SIGNAL = "SIGKILL"  # Podman's forced removal would first wait ten seconds for a polite end
_HOSTNAME = "rvwheels"  # the engine's own would be random, and could end up in a wheel


@dataclass(frozen=True)
class Sandbox:
    mounts: Sequence[Mount]
    has_network: bool
    memory: int | None
    memory_with_swap: int | None
    """None under the default memory limit: the container may then swap, which small boards need."""
    ulimits: Mapping[str, int]
    labels: Mapping[str, str]
    is_under_apparmor: bool = False
    """AppArmor must change the runtime's profile to the container's, which no-new-privileges forbids."""

    def for_the_api(self, api: Any) -> dict[str, Any]:
        """The keyword arguments of the SDK's `create_container`."""
        host_config = api.create_host_config(
            binds=self._volumes(),
            network_mode=self._network(),
            cap_drop=list(_DROPPED_CAPABILITIES),
            security_opt=self._security_options(),
            log_config={"type": _LOG_DRIVER},
            mem_limit=self.memory,
            memswap_limit=self.memory_with_swap,
            ulimits=[{"Name": name, "Soft": most, "Hard": most} for name, most in self.ulimits.items()],
        )
        return {
            "host_config": host_config,
            "labels": dict(self.labels),
            "hostname": None if self.has_network else _HOSTNAME,
            "use_config_proxy": False,
            "stop_signal": _STOP_SIGNAL,
        }

    def for_the_command_line(self, program: str) -> list[str]:
        """The same as options of `docker create` or `podman create`, which cibuildwheel calls."""
        options = [
            f"--network={self._network()}",
            f"--log-driver={_LOG_DRIVER}",
            f"--stop-signal={_STOP_SIGNAL}",
        ]
        if not self.has_network:
            options.append(f"--hostname={_HOSTNAME}")
        if program == "podman":
            options.append("--http-proxy=false")
        if self.memory:
            options.append(f"--memory={self.memory}")
        if self.memory_with_swap:
            options.append(f"--memory-swap={self.memory_with_swap}")
        repeated = {
            "cap-drop": _DROPPED_CAPABILITIES,
            "security-opt": self._security_options(),
            "ulimit": [f"{name}={most}:{most}" for name, most in self.ulimits.items()],
            "label": [f"{name}={value}" for name, value in self.labels.items()],
            "volume": self._volumes(),
        }
        for option, values in repeated.items():
            for value in values:
                options.append(f"--{option}={value}")
        return options

    def _security_options(self) -> list[str]:
        return ["label=disable"] if self.is_under_apparmor else ["no-new-privileges", "label=disable"]

    def _network(self) -> str:
        return "host" if self.has_network else "none"

    def _volumes(self) -> list[str]:
        return [f"{mount.source}:{mount.target}:{'rw' if mount.writable else 'ro'}" for mount in self.mounts]
