"""Library recipes: built once, shared, and accounted for in the wheels that use them."""

import json
import tarfile

import yaml

from tests.support.audit_wheels import compiled, packed
from tests.support.projects import (
    answering,
    by_hand,
    calling,
    extension_project,
    library_project,
    log_of,
    members,
    record_of,
)
from tests.support.upstream import FolderIndex, write_files

CMAKE = """
cmake_minimum_required(VERSION 3.15)
project(outer C)
add_library(outer outer.c)
set_target_properties(outer PROPERTIES SOVERSION 3)
target_compile_definitions(outer PRIVATE FACTOR=${FACTOR})
target_link_libraries(outer inner)
install(TARGETS outer)
install(FILES outer.h TYPE INCLUDE)
"""
MESON = "project('inner', 'c')\nlibrary('inner', 'inner.c', install: true)\ninstall_headers('inner.h')\n"
CONFIGURE = (
    "AC_INIT([plain], [2.0])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_RANLIB\nAC_OUTPUT(Makefile)\n"
)
MAKEFILE = "lib_LIBRARIES = libplain.a\nlibplain_a_SOURCES = plain.c\ninclude_HEADERS = plain.h\n"
PATCH = "--- a/inner.c\n+++ b/inner.c\n@@ -1,2 +1,2 @@\n \n-{0} 6; }}\n+{0} 7; }}\n".format(
    "int inner(void) { return"
)


def statuses(wheel):
    return {library["name"]: library["status"] for library in record_of(wheel)["libraries"]}


def test_libraries_are_built_once_for_all_packages_and_a_change_rebuilds_their_dependants(yard):
    inner = library_project("inner", "6") | {"meson.build": MESON}
    yard.add_library("inner", inner, license="LGPL-2.1-only", build={"options": ["-Ddefault_library=static"]})
    outer = library_project("outer", "FACTOR * inner()", "#include <inner.h>") | {"CMakeLists.txt": CMAKE}
    yard.add_library("outer", outer, libraries=["inner"], build={"options": ["-DFACTOR=10"]})
    yard.add(calling("outer"), libraries=["outer"], test=answering(60), pythons=["cp313", "cp314"])
    yard.add(calling("inner", "other"), name="other", libraries=["inner"], test=answering(6, "other"))
    yard.build()
    yard.build("other")
    other, tiny, _ = yard.wheels
    assert (statuses(tiny), statuses(other)) == ({"inner": "built", "outer": "built"}, {"inner": "cached"})

    # One is bundled, and the other lies inside it.
    files = members(tiny)
    assert sum(name.startswith("tiny.libs/libouter-") for name in files) == 1
    for name in ("inner", "outer"):
        assert (
            files[f"tiny-1.0.dist-info/licenses/bundled/{name}/COPYING"]
            == f"The licence of {name}.\n".encode()
        )
    components = json.loads(files["tiny-1.0.dist-info/sboms/rvwheels.cdx.json"])["components"]
    listed = {each["name"]: (each["version"], each["licenses"][0]["expression"]) for each in components[1:]}
    assert listed == {"inner": ("2.0", "LGPL-2.1-only"), "outer": ("2.0", "MIT")}
    assert [job["status"] for job in yard.build().json["jobs"]] == ["cached", "cached"]

    write_files(yard.root, {"patches/inner/2.0/0001-seven.patch": PATCH})
    assert "before a change of the library inner" in yard.run("publish", "--to=dir:public", expect=2).err
    yard.add(calling("outer"), libraries=["outer"], test=answering(70))
    yard.build()
    assert statuses(tiny) == {"inner": "built", "outer": "built"}
    (owed,) = record_of(tiny)["copyleft_sources"]
    with tarfile.open(yard.root / "wheelhouse/sources/inner" / owed["files"][0]["filename"]) as archive:
        (code,) = [member for member in archive if member.name.endswith("/src/inner.c")]
        assert b"return 7" in archive.extractfile(code).read()
    assert "identical" in yard.run("verify", "tiny", "--python=cp313").out


def test_autotools_are_recognised_and_a_failing_library_is_explained_in_its_dependants_job(yard):
    files = library_project("plain", "5", "#include <yaml.h>") | {
        "configure.ac": CONFIGURE,
        "Makefile.am": MAKEFILE,
    }
    yard.add_library("plain", files)
    yard.add(calling("plain"), libraries=["plain"], test=answering(5))
    outcome = yard.build(expect=1)
    assert "the build of the library plain 2.0 exited" in outcome.err and "[missing-header]" in outcome.err
    assert "yaml.h: No such file" in log_of(outcome.json["jobs"][0])
    yard.add_library("plain", files, system_packages={"apt": ["libyaml-dev"]})
    yard.build()


def test_a_library_may_come_from_debians_source_with_its_patches(yard):
    files = extension_project(
        top="#include <yajl/yajl_version.h>", answer="yajl_version()", extension="libraries=['yajl']"
    )
    yard.add(files, libraries=["yajl"], test=answering(20100))
    yard.build()
    (wheel,) = yard.wheels
    assert record_of(wheel)["inputs"]["libraries"][0]["source"]["debian"].startswith("yajl=2.1.0-")
    assert "tiny-1.0.dist-info/licenses/bundled/yajl/debian/copyright" in members(wheel)
    assert b"pkg:deb/debian/yajl@2.1.0-" in members(wheel)["tiny-1.0.dist-info/sboms/rvwheels.cdx.json"]

    old = {"name": "yajl", "source": {"debian": "yajl"}, "versions": {"2.0.4": {"sha256": "a" * 64}}}
    write_files(yard.root, {"recipes/libraries/yajl.yaml": yaml.safe_dump(old)})
    assert "yajl 2.0.4 is no longer in Debian's archive, which now has 2.1.0" in yard.build(expect=2).err
    assert "yajl: pinned 2.1.0 (was 2.0.4)" in yard.run("outdated", "yajl", "--write").out
    yard.build()


def test_a_link_that_leaves_the_prefix_is_refused(yard):
    build = by_hand("leaky")
    yard.add_library(
        "leaky", library_project("leaky"), build={"run": build["run"] + "\nln -s /etc $PREFIX/etc"}
    )
    yard.add(libraries=["leaky"])
    assert "installed etc, a link to /etc outside $PREFIX" in yard.build(expect=1).err


LOADER = """
import ctypes, pathlib
here = pathlib.Path(__file__).parent
library = ctypes.CDLL(str(here / "libyaml.so"))
library.yaml_get_version_string.restype = ctypes.c_char_p
"""


def test_porting_adds_a_library_for_ctypes_and_its_files_where_upstream_has_them(yard, monkeypatch):
    index = FolderIndex(yard.root / "index")
    monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", index.url)
    files = {"rvwloads/__init__.py": LOADER, "LICENSE": "Do as you like.\n"}
    files["pyproject.toml"] = '[project]\nname = "rvwloads"\nversion = "1.0"\n'
    index.add_sdist("rvwloads", "1.0", files)
    theirs = {
        "rvwloads/libyaml.so": compiled(yard.root / "libyaml.so", "int a;"),
        "rvwloads/include/yaml.h": "",
    }
    upstream = packed(yard.root, theirs, tag="py3-none-manylinux_2_28_x86_64", project="rvwloads")
    index.add("rvwloads", upstream.name, upstream.read_bytes())

    yard.run("port", "rvwloads", "--image=debian", "--python=cp313")
    written = yaml.safe_load((yard.root / "recipes/rvwloads.yaml").read_text())
    assert written["repair"]["add"] == {
        "rvwloads/libyaml.so": "libyaml.so",
        "rvwloads/include/yaml.h": "include/yaml.h",
    }
    wheel = members(yard.wheels[0])
    assert b"yaml_get_version_string" in wheel["rvwloads/include/yaml.h"]
    assert "rvwloads-1.0.dist-info/licenses/bundled/libyaml-0-2/copyright" in wheel


def test_a_suite_is_judged_by_a_build_for_the_host_that_has_the_libraries_too(yard):
    yard.add_library("inner", library_project("inner", "6") | {"meson.build": MESON})
    suite = "import tiny\ndef test_right(): assert tiny.answer() == 6\ndef test_wrong(): assert tiny.answer() == 7\n"
    yard.add(calling("inner") | {"tests/test_it.py": suite}, libraries=["inner"], test={"suite": True})
    assert "1 passed, 1 excused" in yard.build().err
