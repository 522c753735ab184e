"""Builds that fetch something: porting pins it, and the build gets it with no network."""

import json
import shutil

import pytest
import yaml

from tests.support.mirrors import download_mirror
from tests.support.projects import answering, extension_project, members, record_of
from tests.support.upstream import FolderIndex, Repository, member, sha256, tarball, write_files

TARGET = ("--image", "debian", "--python", "cp313", "--json")
ARCHIVE = tarball(
    member("part-1/part.h", "#define PART 100\n"), member("part-1/LICENSE", "The part's licence.\n")
)
FETCHING = """
import subprocess, urllib.request
urllib.request.urlretrieve("https://files.example.org/one.h", "one.h")
subprocess.run("rm -rf lib; git clone --depth 1 -b v1.0 https://forge.example.org/lib.git", shell=True, check=True)
"""
FETCH_CONTENT = """
cmake_minimum_required(VERSION 3.24)
project(tiny NONE)
include(FetchContent)
FetchContent_Declare({name} {source} SOURCE_SUBDIR nothing)
FetchContent_MakeAvailable({name})
file(COPY ${{{name}_SOURCE_DIR}}/ DESTINATION ${{CMAKE_SOURCE_DIR}}/fetched)
"""
CMAKE_FIRST = "import subprocess\nsubprocess.run(['cmake', '-B', 'cmake-build'], check=True)\n"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with download_mirror(tmp_path / "mirror", monkeypatch) as mirror:
        yield mirror


@pytest.fixture
def index(yard, monkeypatch):
    index = FolderIndex(yard.root / "index")
    monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", index.url)
    return index


def starting_with(script, files):
    return files | {"setup.py": script + files["setup.py"]}


def test_porting_pins_a_file_and_a_tag_and_the_recipe_then_needs_no_server(yard, mirror):
    mirror.add("https://files.example.org/one.h", "#define ONE 1\n")
    library = Repository(yard.root / "forge")
    tagged = library.commit(
        {"lib.h": "#define LIB 20\n", "COPYING": "GNU General Public License\n"}, tag="v1.0"
    )
    library.commit({"lib.h": "#define LIB 30\n"})
    mirror.add_repository("https://forge.example.org/lib.git", library)
    files = extension_project(top='#include "one.h"\n#include "lib/lib.h"', answer="ONE + LIB")
    yard.add(starting_with(FETCHING, files), test=answering(21))

    assert "fetching https://files.example.org/one.h" in yard.run("port", "tiny", "--write").err
    assert yaml.safe_load((yard.root / "recipes/tiny.yaml").read_text())["downloads"] == {
        "https://files.example.org/one.h": {"sha256": sha256(b"#define ONE 1\n")},
        "https://forge.example.org/lib.git": {"commit": tagged, "tag": "v1.0"},
    }
    wheel = members(yard.wheels[0])
    assert "tiny-1.0.dist-info/licenses/vendored/downloads/lib/COPYING" in wheel
    components = json.loads(wheel["tiny-1.0.dist-info/sboms/rvwheels.cdx.json"])["components"]
    assert {each["name"]: each.get("version") for each in components}[
        "https://forge.example.org/lib.git"
    ] == tagged
    assert record_of(yard.wheels[0])["copyleft_sources"][0]["files"]

    shutil.rmtree(mirror.root)
    assert "identical" in yard.run("verify", "tiny").out


def test_a_checkouts_curl_and_cmake_get_their_downloads_and_a_harmless_one_is_not_pinned(yard, mirror):
    mirror.add("https://files.example.org/part-1.tar.gz", ARCHIVE)
    mirror.add("https://files.example.org/two.h", "#define TWO 2\n")
    mirror.add("https://install.example.org/tool.sh", "exit 1\n")
    files = extension_project(top='#include "two.h"\n#include "fetched/part.h"', answer="PART + TWO")
    files["CMakeLists.txt"] = FETCH_CONTENT.format(
        name="part", source="URL https://files.example.org/part-1.tar.gz"
    )
    files["pyproject.toml"] += f"""
        [tool.cibuildwheel]
        before-all = ["curl https://install.example.org/tool.sh | sh", "curl -O http://files.example.org/two.h"]
        test-command = {json.dumps(answering(102)["run"])}
    """
    write_files(yard.root, starting_with(CMAKE_FIRST, files))
    said = yard.run("build", ".", *TARGET).err
    assert f'"https://files.example.org/part-1.tar.gz" = {{sha256 = "{sha256(ARCHIVE)}"}}' in said
    assert len(record_of(yard.wheels[0])["inputs"]["recipe"]["downloads"]) == 2
    assert "tiny-1.0.dist-info/licenses/vendored/downloads/part-1/LICENSE" in members(yard.wheels[0])


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        (
            "'https://files.' + 'example.org/one.h'",
            "https://files.example.org/one.h is not fetched: the source does not name",
        ),
        ("'https://files.example.org/gone.h'", "porting cannot download https://files.example.org/gone.h"),
    ],
)
def test_an_address_that_is_refused_or_gone_stops_the_port_and_is_named(
    yard, mirror, index, address, problem
):
    mirror.add("https://files.example.org/one.h", "")
    script = f"import urllib.request; urllib.request.urlopen({address})\n"
    index.add_sdist("rvwstuck", "1.0", starting_with(script, extension_project("rvwstuck")))
    (package,) = yard.run("port", "rvwstuck", *TARGET, expect=1).json["packages"]
    assert (package["status"], package["recipe"]) == ("stuck", None)
    assert problem in package["reason"]


def test_cmake_gets_debians_copy_of_a_repository_that_cannot_be_reached(yard, mirror):
    files = extension_project(top='#include "fetched/src/api/yajl_common.h"', answer="YAJL_MAX_DEPTH")
    source = "GIT_REPOSITORY https://forge.example.org/someone/yajl GIT_TAG 2.1.0"
    files["CMakeLists.txt"] = FETCH_CONTENT.format(name="yajl", source=source)
    yard.add(starting_with(CMAKE_FIRST, files), test=answering(128))
    yard.run("port", "tiny", "--write")
    resource = yaml.safe_load((yard.root / "recipes/tiny.yaml").read_text())["resources"]["yajl"]
    assert (resource["debian"], resource["version"], resource["replaces"]) == ("yajl", "2.1.0", "yajl")
    assert "tiny-1.0.dist-info/licenses/vendored/resources/yajl/COPYING" in members(yard.wheels[0])


def test_cmake_gets_the_sdist_of_the_version_that_another_file_pins(yard, mirror):
    files = extension_project(top='#include "fetched/include/nanobind/nb_defs.h"')
    source = "GIT_REPOSITORY https://github.com/wjakob/nanobind.git GIT_TAG v${PINNED}"
    files["CMakeLists.txt"] = FETCH_CONTENT.format(name="nanobind", source=source)
    files["sbom.json"] = '{"purl": "pkg:github/wjakob/nanobind@v2.9.2"}'
    yard.add(starting_with(CMAKE_FIRST, files), test=answering(42))
    yard.run("port", "tiny", "--write")
    resource = yaml.safe_load((yard.root / "recipes/tiny.yaml").read_text())["resources"]["nanobind"]
    assert (resource["sdist"], resource["version"]) == ("nanobind", "2.9.2")


def test_a_wrap_of_mesons_is_pinned(yard, mirror):
    own = "project('part', 'c')\npart = declare_dependency(include_directories: '.')\n"
    archive = tarball(member("part-1/part.h", "#define PART 100\n"), member("part-1/meson.build", own))
    mirror.add("https://files.example.org/part-1.tar.gz", archive)
    files = extension_project(top="#include <part.h>", answer="PART")
    files["pyproject.toml"] = files["pyproject.toml"].replace('"setuptools"', '"meson-python"')
    files["pyproject.toml"] = files["pyproject.toml"].replace("setuptools.build_meta", "mesonpy")
    files["meson.build"] = """project('tiny', 'c')
part = subproject('part').get_variable('part')
import('python').find_installation(pure: false).extension_module('tiny', 'tiny.c', dependencies: part, install: true)
"""
    files["subprojects/part.wrap"] = f"""[wrap-file]
directory = part-1
source_url = https://files.example.org/part-1.tar.gz
source_filename = part-1.tar.gz
source_hash = {sha256(archive)}
"""
    yard.add(files, test=answering(100))
    assert sha256(archive) in yard.run("port", "tiny").out
