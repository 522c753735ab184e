"""Another release of Debian as a host: a folder of its packages, with mounts and processes of its own."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from builder.containers.engine.container import network_settings
from builder.containers.images.judges import build_for_the_host
from builder.sources.debian import find_mirror
from builder.sources.index.settings import configured_indexes
from tests.support.engines import own_engine

REPOSITORY = Path(__file__).parents[2]
PACKAGES = ("apt", "ca-certificates", "mawk", "mount", "passwd", "python3", "sudo")
CHECKOUT = "/srv/rvwheels"
USER = "someone"
# Not chroot: a container runtime can only pivot from a real root.
ENTER = """
mount --bind "$0" "$0" && cd "$0"
mount -t proc proc proc
for folder in dev sys; do mount --rbind /$folder $folder; done
mount -t tmpfs run run
mount -t tmpfs tmp tmp
mount -t tmpfs shm dev/shm
mount -t binfmt_misc binfmt_misc proc/sys/fs/binfmt_misc
mkdir -p old && pivot_root . old && umount --lazy old
mount --make-rshared /
exec "$@"
"""


@dataclass(frozen=True)
class DebianHost:
    root: Path

    @classmethod
    def made(cls, root, suite):
        """As after a minimal installation, with a user who may use sudo and a checkout of rvwheels."""
        root.mkdir()
        with own_engine() as engine, engine.temporary_reference() as reference:
            build_for_the_host(engine, suite, PACKAGES, reference)
            with (
                engine.container(reference) as container,
                subprocess.Popen(["tar", "-xp", "--numeric-owner", "-C", root], stdin=subprocess.PIPE) as tar,
            ):
                tar.stdin.writelines(engine.api.export(container.id))
        (root / ".dockerenv").unlink(missing_ok=True)
        root.chmod(0o755)
        for name in ("hosts", "resolv.conf"):
            shutil.copyfile(f"/etc/{name}", root / "etc" / name)
        # Testing's index is valid for a week, and a caching mirror may keep it for longer.
        source = f"deb [check-valid-until=no] {find_mirror()} {suite} main\n"
        (root / "etc/apt/sources.list").write_text(source)
        (root / "etc/sudoers.d/tests").write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")
        for certificates in network_settings()[0]:
            shutil.copyfile(certificates.source, root / "opt/certificates.pem")
            (root / "etc/apt/apt.conf.d/certificates").write_text(
                'Acquire::https::CaInfo "/opt/certificates.pem";\n'
            )
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0")[:-1]:
            (root / CHECKOUT[1:] / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, root / CHECKOUT[1:] / name)
        host = cls(root)
        host.run(f"useradd --create-home {USER}")
        return host

    def run(self, script):
        """A Bash script, as root in the checkout, with `as_user COMMAND`. Its processes end with it."""
        env = {"HOME": "/root", "LANG": "C.UTF-8", "PATH": "/usr/sbin:/usr/bin"}
        env |= {name: value for name, value in os.environ.items() if name == "RVWHEELS_MANYLINUX_IMAGE"}
        env |= {
            "PIP_INDEX_URL": configured_indexes().urls[0],
            "RUSTUP_DIST_SERVER": "http://127.0.0.1:9",
            "RVWHEELS_DOWNLOAD_MIRROR": "http://127.0.0.1:9",
        }
        mounts, network = network_settings()
        for name, value in network.items():
            env[name] = "/opt/certificates.pem" if mounts and value == mounts[0].target else value
        as_user = f"setpriv --reuid={USER} --regid={USER} --init-groups"
        as_user += f" env HOME=/home/{USER} USER={USER} PATH=/usr/bin"
        lines = [f'as_user() {{ {as_user} "$@"; }}', f"cd {shlex.quote(CHECKOUT)}", script]
        command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", ENTER, self.root]
        done = subprocess.run(
            [*command, "/usr/bin/bash", "-e", "-o", "pipefail", "-c", "\n".join([*lines, "exit"])],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        print(done.stdout)
        assert done.returncode == 0, done.stdout[-4000:]
        return done.stdout
