"""`nox -s hosts`: the README's first command on newer releases of Debian. A host's tests go in order.

Each host registers its own QEMU with the kernel, so nothing else should build meanwhile.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import rvwheels
from tests.support.debian_host import USER, DebianHost

pytestmark = pytest.mark.timeout(3600)

FIRST_COMMAND = "./nox -s build -- plyvel --yes"
RVWHEELS = ".nox/build/bin/rvwheels"
# Only the first test prepares the image, builds for all Pythons, and runs the project's own tests.
AGAIN = f"""
export RVWHEELS_PYTHONS=cp313 RVWHEELS_TESTS=smoke
rm -rf wheelhouse .rvwheels
chown -R "$WHO" .
$AS {RVWHEELS} image load --yes /srv/image.tar
$AS {FIRST_COMMAND} --force
$AS {RVWHEELS} doctor
"""
AS_ROOT, AS_USER = "WHO=root AS=", f"WHO={USER} AS=as_user"
DOCKER = """
sh scripts/apt-install.sh docker.io
without_network="--iptables=false --ip6tables=false --ip-forward=false --ip-masq=false --bridge=none"
dockerd $without_network >/tmp/docker.log 2>&1 &
until grep -q "API listen on" /tmp/docker.log; do
    kill -0 $! || { cat /tmp/docker.log; exit 1; }
    sleep 1
done
"""


@pytest.fixture(scope="module", params=["trixie", "testing"])
def host(request, tmp_path_factory):
    made = DebianHost.made(tmp_path_factory.mktemp("host") / "root", request.param)
    handler = Path("/proc/sys/fs/binfmt_misc/qemu-riscv64")
    handler.write_text("-1")
    yield made
    if handler.exists():
        handler.write_text("-1")
    shutil.rmtree(made.root)  # 12 GB, which the next host needs
    rvwheels("doctor", "--yes")


def pythons_with_wheels(host):
    return sorted(
        wheel.name.split("-")[2] for wheel in host.root.glob("srv/rvwheels/wheelhouse/plyvel-*.whl")
    )


def test_root_with_podman_on_a_fresh_machine(host):
    said = host.run(f"{FIRST_COMMAND}\n{RVWHEELS} image save debian /srv/image.tar\nchmod a+r /srv/image.tar")
    assert "register-qemu.sh" in said and "the compiler is emulated" not in said
    assert pythons_with_wheels(host)[:2] == ["cp313", "cp314"]


def test_the_virtual_machine(host):
    said = host.run(f"{RVWHEELS} test wheelhouse/*cp313*.whl --tests=smoke --test-machine=vm --json")
    assert '"kernel": "6.' in said


def test_a_user_with_podman(host):
    said = host.run(AS_USER + AGAIN)
    assert pythons_with_wheels(host) == ["cp313"] and "private Podman" in said and "vfs" not in said


def test_root_with_docker(host):
    assert "(Docker " in host.run(DOCKER + AS_ROOT + AGAIN)
    assert pythons_with_wheels(host) == ["cp313"]


def test_a_user_with_docker(host):
    assert "(Docker " in host.run(f"{DOCKER}usermod --append --groups docker {USER}\n{AS_USER}{AGAIN}")
    assert pythons_with_wheels(host) == ["cp313"]
    assert all(path.lstat().st_uid for path in host.root.glob("srv/rvwheels/wheelhouse/*"))
