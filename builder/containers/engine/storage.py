"""A storage of our own for a rootless Podman whose own would copy the whole image for each container."""

import os
import subprocess
from pathlib import Path

import platformdirs

_SYSTEM_SETTINGS = ("/etc/containers/storage.conf", "/usr/share/containers/storage.conf")


def own_storage() -> Path:
    """Not in the cache: its files belong to subordinate users, so only `podman unshare` can remove them."""
    return platformdirs.user_data_path("rvwheels") / "storage"


def needs_own_storage() -> bool:
    """Podman before 4.7 takes `vfs` unless a file says otherwise. Asking it would create that storage."""
    if os.geteuid() == 0 or {"STORAGE_DRIVER", "CONTAINERS_STORAGE_CONF"} & os.environ.keys():
        return False
    if (own_storage() / "overlay-images").is_dir():
        return True
    if drivers := _users_drivers():
        return drivers == {"vfs"}
    settings = (platformdirs.user_config_path("containers") / "storage.conf", *map(Path, _SYSTEM_SETTINGS))
    return not any(map(Path.exists, settings))


def _users_drivers() -> set[str]:
    folder = platformdirs.user_data_path("containers") / "storage"
    return {path.name.removesuffix("-images") for path in folder.glob("*-images")}


def users_image_id(reference: str) -> str | None:
    """Of an image in the user's own storage, which is only read."""
    if not _users_drivers():
        return None
    command = ["podman", "image", "inspect", "--format={{.Id}}", "--", reference]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"sha256:{answer.stdout.strip()}" if answer.returncode == 0 else None
