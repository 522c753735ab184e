"""Obstacles to a port, each on a tiny project that has only that one."""

import json
import subprocess

import pytest
import yaml

from tests.support.audit_wheels import packed
from tests.support.mirrors import download_mirror
from tests.support.projects import answering, extension_project, record_of
from tests.support.upstream import FolderIndex, Repository, member, sha256, tarball, web_server

TARGET = ("--image", "debian", "--python", "cp313", "--json")


@pytest.fixture
def index(yard, monkeypatch):
    index = FolderIndex(yard.root / "index")
    monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", index.url)
    return index


def starting_with(script, name="tiny", **more):
    files = extension_project(name, **more)
    return files | {"setup.py": script + files["setup.py"]}


def written(yard, name="tiny"):
    return yaml.safe_load((yard.root / f"recipes/{name}.yaml").read_text())


def test_a_program_that_the_project_asks_for_in_its_own_words_is_installed(yard):
    script = """
import shutil, subprocess
shutil.which("doxygen")
if subprocess.run(["sh", "-c", "command -v gperf"]).returncode:
    raise SystemExit("Sorry: no perfect hashes without their generator")
"""
    yard.add(starting_with(script))
    yard.run("port", "tiny", "--write")
    assert written(yard)["system-packages"]["apt"] == ["gperf"]


def test_the_switch_of_a_native_build_is_read_from_the_script(yard):
    files = extension_project()
    condition = "ext_modules=[] if os.environ.get('TINY_SPEEDUPS', 'no') != 'on' else ["
    files["setup.py"] = "import os\n" + files["setup.py"].replace("ext_modules=[", condition)
    yard.add(files, test=answering(42))
    yard.run("port", "tiny", "--write")
    assert written(yard)["env"] == {"TINY_SPEEDUPS": "on"}


def test_an_sdist_that_lacks_a_file_gives_way_to_the_tag(yard, index, monkeypatch):
    files = extension_project("rvwpartial", top='#include "rvw/left_out.h"')
    address = "https://forge.example.org/someone/rvwpartial"
    metadata = f"Metadata-Version: 2.1\nName: rvwpartial\nVersion: 1.0\nProject-URL: Source, {address}\n"
    index.add_sdist("rvwpartial", "1.0", files | {"PKG-INFO": metadata})
    repository = Repository(yard.root / "forge")
    commit = repository.commit(files | {"rvw/left_out.h": ""}, tag="v1.0")
    with download_mirror(yard.root / "mirror", monkeypatch) as mirror:
        (package,) = yard.run("port", "rvwpartial", *TARGET, expect=1).json["packages"]
        assert "the sdist lacks rvw/left_out.h, and the version's tag cannot be built" in package["reason"]
        mirror.add_repository(address, repository)
        assert (
            "the sdist lacks rvw/left_out.h, so the version's tag is built"
            in yard.run("port", "rvwpartial", *TARGET).err
        )
    recipe = written(yard, "rvwpartial")
    assert (recipe["source"]["git"], recipe["versions"]["1.0"]) == (
        address,
        {"commit": commit, "tag": "v1.0"},
    )


def test_a_tool_that_has_moved_on_is_pinned_at_the_date_of_the_release(yard, monkeypatch):
    files = starting_with("import rvwtool\nrvwtool.old_way()\n", "rvwdated", requires=["rvwtool"])
    sdist = tarball(*(member(f"rvwdated-1.0/{name}", text) for name, text in files.items()))
    uploads = {"rvwdated-1.0.tar.gz": ("2021-06-01", sdist)}
    for version, day, function in (("1.0", "2021-01-01", "old_way"), ("2.0", "2022-01-01", "new_way")):
        code = {"rvwtool/__init__.py": f"def {function}(): pass"}
        wheel = packed(yard.root, code, tag="py3-none-any", project="rvwtool", version=version)
        uploads[wheel.name] = (day, wheel.read_bytes())

    def answer(request):
        name = request.path.strip("/")
        if name in uploads:
            return 200, {}, uploads[name][1]
        listed = [
            {
                "filename": file,
                "url": f"/{file}",
                "hashes": {"sha256": sha256(content)},
                "upload-time": f"{day}T00:00:00Z",
            }
            for file, (day, content) in uploads.items()
            if file.startswith(name)
        ]
        return (
            200,
            {"Content-Type": "application/vnd.pypi.simple.v1+json"},
            json.dumps({"files": listed}).encode(),
        )

    with web_server(answer) as url:
        monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", url)
        yard.run("port", "rvwdated", *TARGET)
    assert written(yard, "rvwdated")["build"]["overrides"] == ["rvwtool==1.0"]


REFUSING = 'PyErr_SetString(PyExc_RuntimeError, "This runs only on our own board"); return NULL;'


def test_an_import_that_refuses_the_machine_passes_only_if_it_does_so_on_the_host_too(yard):
    yard.add(extension_project(on_import=REFUSING))
    yard.build()
    (note,) = record_of(yard.wheels[0])["tested"][0]["notes"][:1]
    assert note == "importing tiny is refused, as in upstream's wheel: This runs only on our own board"
    yard.add(extension_project(on_import=f"\n#ifdef __riscv\n{REFUSING}\n#endif\n"))
    assert "the import test exited" in yard.build(expect=1).err


def test_a_table_of_architectures_is_blamed_for_what_follows_from_it(yard):
    script = "import platform\nfolder = {'x86_64': 'sse', 'aarch64': 'neon'}.get(platform.machine())\nfolder + '/'\n"
    yard.add(starting_with(script))
    assert "[no-riscv64-branch]" in yard.build(expect=1).err


def test_edits_in_the_shell_are_saved_as_a_patch_that_the_next_build_applies(yard):
    yard.add(extension_project(answer="ANSWER"), test=answering(7))
    arguments = ("build", "tiny", "--shell-on-failure")
    process = yard.start(*arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    process.communicate(
        "echo '#define ANSWER 7' >answer.h; sed -i '1i #include \"answer.h\"' tiny.c; touch stray.o\n"
        "save-patch 'Define the answer' answer.h\n"
    )
    patch = (yard.root / "patches/tiny/1.0/0001-define-the-answer.patch").read_text()
    assert "Upstream-Status: To upstream\n" in patch and "stray" not in patch
    yard.run("lint")
    yard.build()
