"""Engines that a test starts itself, and images that it derives from the built-in one."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import docker

from builder.containers.engine.container import Mount
from builder.containers.engine.lifecycle import open_engine
from builder.workspace import cache_folder


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def own_engine():
    return open_engine(cache_folder(), print, lambda _: False)


@contextmanager
def derived_image(base, script, stage=None, variable=None):
    """The reference of `base` as the shell script leaves it. The folder `stage` is at /stage."""
    reference = f"localhost/rvwheels-test/derived:{secrets.token_hex(4)}"
    with own_engine() as own:
        with own.container(base, [Mount(stage, "/stage")] if stage else []) as container:
            container.output(["sh", "-ec", script], "derive an image")
            if variable:
                own.api.commit(container.id, *reference.split(":"), changes=f"ENV {variable}")
            else:
                container.commit(reference)
        try:
            yield reference
        finally:
            own.api.remove_image(reference)


@contextmanager
def docker_daemon():
    """A Docker of the test's own, with no network set-up. Yields its DOCKER_HOST."""
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    with TemporaryDirectory(prefix="docker-", dir="/tmp") as folder, Path(folder, "log").open("w") as log:
        host = f"unix://{folder}/socket"
        Path(folder, "daemon.json").write_text("{}")
        options = [f"--data-root={folder}/data", f"--exec-root={folder}/run", f"--pidfile={folder}/pid"]
        options += [f"--config-file={folder}/daemon.json", f"--host={host}", f"--group={os.getgid()}"]
        options += [
            "--iptables=false",
            "--ip6tables=false",
            "--ip-forward=false",
            "--ip-masq=false",
            "--bridge=none",
        ]
        path = os.environ | {"PATH": f"/usr/sbin:/usr/bin:{os.environ['PATH']}"}
        daemon = subprocess.Popen([*sudo, "dockerd", *options], stdout=log, stderr=log, env=path)

        def answers():
            assert daemon.poll() is None, Path(folder, "log").read_text()
            return "API listen on" in Path(folder, "log").read_text()

        try:
            wait_until(answers)
            yield host
        finally:
            daemon.terminate()
            daemon.wait()
            subprocess.run([*sudo, "umount", f"{folder}/run/netns/default"], capture_output=True, check=False)
            subprocess.run([*sudo, "rm", "-rf", f"{folder}/data", f"{folder}/run"], check=True)


def storage_in(folder, driver="overlay"):
    """The environment variable that makes Podman keep its images in `folder`."""
    settings = f'[storage]\ndriver = "{driver}"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    (folder / "storage.conf").write_text(settings)
    return {"CONTAINERS_STORAGE_CONF": str(folder / "storage.conf")}


@contextmanager
def podman_storage(folder, *references):
    """Yields the environment variable that points Podman to a new storage with only these images.

    `image save` packs every layer that it finds, and the usual storage may hold gigabytes of them.
    """
    folder.mkdir()
    variable = storage_in(folder)
    own = os.environ | variable
    try:
        for reference in references:
            with subprocess.Popen(["podman", "save", reference], stdout=subprocess.PIPE) as saving:
                subprocess.run(["podman", "load", "--quiet"], env=own, stdin=saving.stdout, check=True)
        yield variable
    finally:
        subprocess.run(["podman", "rmi", "--all", "--force"], env=own, check=True)


def copy_image(reference, host):
    with own_engine() as own, closing(docker.APIClient(host, timeout=900)) as target:
        events = list(target.load_image(own.api.get_image(reference)))
        assert not any("error" in event for event in events), events


@contextmanager
def in_a_registry(reference, folder):
    """Serve an image from Debian's docker-registry on loopback. Yields its name there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder / "blobs")}}}
    (folder / "registry.yml").write_text(json.dumps(settings | {"http": {"addr": address}}))
    (folder / "registries.conf").write_text(f'[[registry]]\nlocation = "{address}"\ninsecure = true\n')
    served, log = f"{address}/manylinux:latest", folder / "registry.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            ["docker-registry", "serve", folder / "registry.yml"], stdout=output, stderr=output
        )
    try:
        wait_until(lambda: "listening on" in log.read_text(), 30)
        push = [
            "podman",
            "push",
            "--quiet",
            "--tls-verify=false",
            "--compression-format=zstd",
            reference,
            served,
        ]
        subprocess.run(push, check=True)
        yield served
    finally:
        server.terminate()
        server.wait()
        subprocess.run(["podman", "untag", served, served], capture_output=True, check=False)
