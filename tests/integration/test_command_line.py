import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from builder import __version__
from builder.workspace import cache_folder
from tests.support.cli import COMMAND, rvwheels
from tests.support.upstream import names_in, web_server, write_files


def test_help_lists_commands_without_importing_what_they_need():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert {"import", "lint", "new", "outdated", "schema"} <= set(done.stdout.split())
    assert not {"pydantic", "requests", "docker", "yaml"} & set(done.stderr.split())
    assert rvwheels("--version").out == f"rvwheels {__version__}\n"


@pytest.mark.parametrize(
    "arguments", [("lint", "absent"), ("lint", "--no-such-flag"), ("-C", "absent", "lint")]
)
def test_with_json_an_error_is_one_document_too(tmp_path, arguments):
    outcome = rvwheels(*arguments, "--json", cwd=tmp_path, expect=2)
    assert outcome.json["error"]["exit_code"] == 2
    assert outcome.err
    assert "Traceback" not in outcome.err


def test_debug_shows_the_traceback_wherever_it_is_given(tmp_path):
    assert "Traceback" in rvwheels("lint", "absent", "--debug", cwd=tmp_path, expect=None).err


def test_a_files_text_cannot_steer_the_terminal(tmp_path):
    write_files(tmp_path, {"recipes/demo.yaml": '"\\e[2J[bold]": 1\n'})
    assert 'unknown field "\ufffd[2J[bold]"' in rvwheels("-C", tmp_path, "lint", expect=2).out


def test_a_reader_that_has_gone_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "schema"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


def test_sigterm_unwinds_and_leaves_no_partial_download(tmp_path):
    started, finished = threading.Event(), threading.Event()

    def answer(request):
        if request.path == "/demo/":
            return 200, {}, b'<a href="demo-1.tar.gz">demo-1.tar.gz</a>'
        started.set()
        finished.wait()
        return 404, {}, b""

    with web_server(answer) as address:
        env = os.environ | {"RVWHEELS_INDEX_URL": address}
        with subprocess.Popen(
            [*COMMAND, "new", "demo"], cwd=tmp_path, env=env, stderr=subprocess.PIPE
        ) as process:
            assert started.wait(60)
            process.send_signal(signal.SIGTERM)
            assert b"Traceback" not in process.communicate()[1]
        finished.set()
    assert process.returncode == 130
    assert names_in(cache_folder() / "downloads") == names_in(tmp_path) == []


def test_ctrl_c_in_a_large_matrix_causes_no_traceback(tmp_path):
    """One worker waits on the last package's ledger, which is a pipe, while another has run out of work."""
    pin = f'versions: {{"1.0": {{sha256: "{"0" * 64}"}}}}'
    write_files(tmp_path / "recipes", {f"p{n:03}.yaml": f"name: p{n:03}\n{pin}\n" for n in range(201)})
    (tmp_path / "packages").mkdir()
    os.mkfifo(pipe := tmp_path / "packages/p200.yaml")
    with subprocess.Popen(
        [*COMMAND, "matrix"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with pipe.open("w"):
            time.sleep(2)
            os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


def test_the_schema_knows_the_fields_by_their_written_names():
    schema = rvwheels("schema").json
    assert sorted(schema["required"]) == ["name", "versions"]
    assert "system-packages" in schema["properties"]
    assert schema["additionalProperties"] is False
