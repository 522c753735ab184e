import os
import socket
import subprocess
import termios

from builder.containers.images.layers import with_packages
from builder.containers.images.prepare import prepare_image
from builder.containers.images.store import probe
from builder.recipe.model import SystemPackages
from tests.support.cli import rvwheels
from tests.support.engines import copy_image, docker_daemon, own_engine
from tests.support.projects import extension_project, record_of


def test_the_built_in_image_has_the_manylinux_layout(debian_image, tmp_path):
    assert debian_image["pythons"][:2] == ["cp313", "cp314"]
    assert debian_image["digest"].startswith("sha256:")
    assert debian_image["reference"] in rvwheels("image", "list").out
    script = """
        /opt/python/cp314-cp314/bin/python -c 'import build, pip, platform; print(platform.machine())'
        patchelf --version >/dev/null && echo $AUDITWHEEL_PLAT
    """
    outcome = rvwheels("run", "--image=debian", "--", "sh", "-ec", script, cwd=tmp_path)
    assert outcome.out == "riscv64\nmanylinux_2_39_riscv64\n"


def test_every_default_python_has_its_terminal_modules(debian_image, tmp_path):
    for python in debian_image["pythons"]:
        code = (
            "import pty, termios, tty; fd = pty.openpty()[1]; tty.setraw(fd); print(termios.tcgetattr(fd)[1])"
        )
        outcome = rvwheels(
            "run", "--image=debian", f"--python={python}", "--", "python", "-c", code, cwd=tmp_path
        )
        assert not int(outcome.out) & termios.OPOST


def test_a_packaged_python_makes_a_virtual_environment_with_pip(debian_image, tmp_path):
    script = "python -m venv /tmp/made && /tmp/made/bin/pip --version"
    outcome = rvwheels("run", "--image=debian", "--python=cp314", "--", "sh", "-c", script, cwd=tmp_path)
    assert " from /tmp/made/lib/python3.14/site-packages/pip " in outcome.out


def test_a_layer_is_known_as_a_probe_would_find_it(debian_image, tmp_path, monkeypatch):
    with own_engine() as engine:
        base = prepare_image(engine, "debian", debian_image["reference"])
        layer = with_packages(engine, base, SystemPackages(apt=("libffi-dev",)), print)
    monkeypatch.setenv("RVWHEELS_CACHE", str(tmp_path))
    with own_engine() as engine:
        assert layer.facts == probe(engine, layer.id, "debian")
    assert "libffi-dev" in layer.facts.packages.keys() - base.facts.packages.keys()


def test_run_passes_on_input_outputs_exit_code_and_the_current_folder(yard):
    folder = yard.root / "a: b"
    folder.mkdir()
    command = ["run", "--image=debian", "--", "sh", "-c", "cat >copy; echo out; echo err >&2; exit 7"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = type(yard)(folder).start(*command, text=True, **pipes)
    assert process.communicate("input\n") == ("out\n", "err\n")
    assert process.returncode == 7
    assert (folder / "copy").read_text() == "input\n"
    assert (folder / "copy").stat().st_uid == os.getuid()


def test_an_image_that_cannot_be_pulled_exits_3_and_suggests_debian(yard):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        reference = f"127.0.0.1:{unused.getsockname()[1]}/manylinux:1"
        yard.add(image="manylinux", pythons=[])
        outcome = yard.build(env={"RVWHEELS_MANYLINUX_IMAGE": reference}, expect=3)
    assert outcome.err.count("cannot pull image manylinux") == 1
    assert "--image debian" in outcome.err
    assert [job["status"] for job in outcome.json["jobs"]] == ["failed"] * 5


def test_a_python_that_only_the_image_can_tell_it_lacks_exits_3(yard, debian_image):
    yard.add(image=debian_image["reference"], pythons=["cp312"])
    assert "has no cp312" in yard.build(expect=3).err


def test_docker_builds_the_same_wheel_as_podman(yard, debian_image):
    files = extension_project()
    yard.add(
        files,
        build={"driver": "cibuildwheel", "before-all": "touch /prepared", "before-each": "ls /prepared"},
    )
    yard.build()
    with docker_daemon() as host:
        copy_image(debian_image["reference"], host)
        env = {"DOCKER_HOST": host}
        assert "(Docker " in yard.run("doctor", env=env).out
        assert yard.run("image", "prepare", "debian", "--json", env=env).json["docker_host"] == host
        (job,) = yard.build("tiny", "--no-cache", "--out=docker", env=env).json["jobs"]
        left = subprocess.run(["docker", "-H", host, "ps", "-aq"], capture_output=True, check=True).stdout
        history = ["docker", "-H", host, "events", "--since=1", "--until=0s", "--format={{.Action}}"]
        actions = subprocess.run(history, capture_output=True, text=True, check=True).stdout.splitlines()
    assert job["status"] == "built" and not left
    # Rootless Podman on cgroup v1 refuses to pause, and only Docker reports a commit's pause.
    assert "commit" in actions and "pause" not in actions
    assert record_of(job["wheels"][0])["outputs"] == record_of(yard.wheels[0])["outputs"]
