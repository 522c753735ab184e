"""`nox -s stand-in`: the default path, dnf included, on a likeness of the official image."""

from pathlib import Path

import certifi
import pytest
import yaml

from tests.support.analyzer import add_analyzer
from tests.support.engines import in_a_registry
from tests.support.projects import (
    Yard,
    extension_project,
    log_of,
    members,
    record_of,
    warm_cache,
    write_files,
)
from tests.support.rust import program_project
from tests.support.stand_in import stand_in

WITHOUT_EXTRAS = {"disable-repos": ["extras"]}
TWINS = """
cmake=/opt/_internal/pipx/venvs/cmake/lib/*/*/cmake/data/bin/cmake
for name in bash make sed cat "$(gcc -print-prog-name=as)" $cmake
do file -bL "$(command -v "$name")"; done
"""


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    with stand_in(tmp_path_factory.mktemp("stand-in")) as made:
        yield made


@pytest.fixture
def yard(tmp_path, monkeypatch, official):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    monkeypatch.setenv("RVWHEELS_MANYLINUX_IMAGE", official.image)
    return Yard(tmp_path)


def linking(**calls):
    """A project that includes each header, links its library, and returns the sum of the expressions."""
    top = "".join(f"#include <{name}.h>\n" for name in calls)
    libraries = [name.removeprefix("lib") for name in calls]
    return extension_project(top=top, answer=" + ".join(calls.values()), extension=f"libraries={libraries}")


def test_it_has_the_official_images_traits_and_gets_host_tools_and_bytecode(yard):
    traits = """
        test -z "$(command -v ninja dpkg; ls /usr/lib64/libpython*.so /usr/share/doc/lz4-libs/LICENSE)"
        rpm -qf /usr/lib64/liblz4.so.1
        cmake --version
        ls /opt/_internal/cpython-3.13/lib/python3.13/__pycache__/argparse.*
    """
    seen = yard.run("run", "--python=cp313", "--", "bash", "-ec", traits + TWINS).out
    assert "lz4-libs-" in seen and "cmake version 4" in seen
    assert (seen.count("ELF 64-bit"), seen.count("RISC-V")) == (6, 0)
    assert (
        yard.run("run", "--python=cp313", "--accel=exact", "--", "bash", "-ec", TWINS).out.count("RISC-V")
        == 6
    )


def test_layers_licences_and_sources_come_through_dnf_with_a_dead_repository_left_off(yard, official):
    files = linking(
        yaml="!!yaml_get_version_string()",
        lz4="!!LZ4_versionNumber()",
        libdeflate="!!libdeflate_alloc_decompressor()",
        gmp="!!gmp_version",
    )
    packages = {"dnf": ["gmp-devel", "libdeflate-devel", "libyaml-devel", "lz4-devel"]}
    test = {"run": "python -c 'import tiny; assert tiny.answer() == 4'; test -e /usr/include/gmp.h"}
    test["system-packages"] = {"dnf": ["gmp-devel"]}
    with official.repository_down("extras"):
        yard.add(files, image="manylinux", system_packages=packages, test=test)
        assert "extras" in log_of(yard.build(expect=1).json["jobs"][0])
        yard.add(files, image="manylinux", system_packages=packages | WITHOUT_EXTRAS, test=test)
        (job,) = yard.build().json["jobs"]
    (wheel,) = yard.wheels
    record = record_of(wheel)
    assert record["acceleration"]["used"] == "compatible"
    assert "calls the backend on the interpreter's twin" in log_of(job)
    names = ["gmp", "libdeflate", "libyaml", "lz4-libs", "xxhash-libs"]
    assert sorted((each["package"], each["package_type"]) for each in record["bundled"]) == [
        (name, "rpm") for name in names
    ]
    assert {f"tiny-1.0.dist-info/licenses/bundled/{name}/LICENSE" for name in names} < members(wheel).keys()
    (source,) = (yard.root / "wheelhouse/sources").glob("*/*")
    assert source.name.startswith("gmp-") and source.name.endswith(".src.rpm")
    yard.run("verify", "tiny")


def test_a_licence_that_cannot_be_fetched_is_asked_of_the_recipe(yard, official):
    files = extension_project(
        top="int LZ4_versionNumber(void);",
        answer="LZ4_versionNumber()",
        extension="libraries=[':liblz4.so.1']",
    )
    with official.repository_down("baseos"):
        yard.add(files, image="manylinux")
        assert "its package lz4-libs installs no licence" in log_of(yard.build(expect=1).json["jobs"][0])
        named = {"liblz4*": {"license": "BSD-2-Clause", "file": "LICENSE"}}
        yard.add(files, image="manylinux", licenses={"libraries": named})
        yard.build()


def test_port_asks_dnf_for_a_header_that_no_table_has(yard):
    yard.add(linking(libdeflate="!!libdeflate_alloc_decompressor()"), image="manylinux")
    yard.run("port", "tiny", "--write")
    written = yaml.safe_load((yard.root / "recipes/tiny.yaml").read_text())
    assert written["system-packages"] == {"apt": ["libdeflate-dev"], "dnf": ["libdeflate-devel"]}


def test_the_rehearsal_of_perf_analyzer_builds_with_no_flag_but_the_image(yard, official, monkeypatch):
    recipe = add_analyzer(yard, monkeypatch)
    recipe.write_text(recipe.read_text().replace("  requires: [cmake>=4]\n", ""))  # the image's serves
    with official.repository_down("extras"):
        jobs = yard.build("analyzer", "--image=manylinux").json["jobs"]
    assert [job["python"] for job in jobs] == ["cp313", "cp314"]
    record = record_of(yard.wheels[0])
    assert record["acceleration"]["used"] == "compatible"
    assert [library["package"] for library in record["bundled"] if "crypto" in library["filename"]] == [
        "openssl-libs"
    ]


def test_rust_runs_on_the_hosts_cpu_and_compiles_c_for_the_image(yard):
    files = program_project(
        'extern "C" { fn n() -> i32; }\nfn main() { println!("{}", unsafe { n() }); }',
        '[build-dependencies]\ncc = "1"',
    )
    files["build.rs"] = 'fn main() { cc::Build::new().file("n.c").compile("n"); }'
    files["n.c"] = "int n(void) { return __riscv_xlen; }\n"
    yard.add(files, image="manylinux", build={"kind": "py3-none"}, test={"run": 'test "$(tiny)" = 64'})
    yard.build()
    assert "Rust ran on the host's CPU" in record_of(yard.wheels[0])["acceleration"]["note"]


def test_an_update_in_dnfs_repository_reaches_new_wheels_and_is_listed_for_released_ones(
    yard, official, tmp_path
):
    files = linking(yaml="!!yaml_get_version_string()")
    yard.add(files, image="manylinux", system_packages={"dnf": ["libyaml-devel"]})
    yard.build()
    yard.run("publish", "--to=dir:public")
    assert yard.run("outdated", "--bundled", "--json").json["wheels"] == []
    with official.offering_update("libyaml", "99.0", tmp_path / "rpms"):
        (wheel,) = yard.run("outdated", "--bundled", "--json").json["wheels"]
        assert wheel["libraries"][0]["current"].startswith("99.0-")
        yard.build("tiny==1.0", "--build-tag=1")
    assert record_of(yard.wheels[0])["bundled"][0]["version"].startswith("99.0-")


# Debian has it, and the replica does not.
SNAPPY = extension_project(
    top="#include <snappy-c.h>", answer="snappy_max_compressed_length(0)", extension="libraries=['snappy']"
)


def test_auto_is_the_official_image_unless_only_debian_has_a_package(yard):
    yard.add(image=None)
    yard.build()
    assert record_of(yard.wheels[0])["image"]["name"] == "manylinux"

    packages = {"apt": ["libsnappy-dev"], "dnf": ["snappy-devel"]}
    yard.add(SNAPPY, image=None, system_packages=packages)
    assert "using the debian image: manylinux has no package snappy-devel" in yard.build().err
    assert record_of(yard.wheels[0])["image"]["name"] == "debian"
    assert "[no-such-package]" in yard.build("tiny", "--image=manylinux", expect=1).err


def test_port_names_the_built_in_image_for_a_program_that_only_debian_has(yard):
    yard.add(image=None, build={"before-all": "datamash --version"})
    yard.run("port", "tiny", "--write")
    written = yaml.safe_load((yard.root / "recipes/tiny.yaml").read_text())
    assert (written["image"], written["system-packages"]) == ("debian", {"apt": ["datamash"]})


def test_the_interpreters_twin_serves_another_patch_release(yard):
    yard.add(image="manylinux", test={"run": "python -c 'import sys; assert sys.version_info.micro > 5'"})
    (job,) = yard.build().json["jobs"]
    assert "calls the backend on the interpreter's twin" in log_of(job)
    assert record_of(yard.wheels[0])["acceleration"]["binutils"].startswith("2.")


def test_the_hosts_certificates_outrank_the_images(yard, monkeypatch, tmp_path):
    (tmp_path / "own.pem").write_text(Path(certifi.where()).read_text() + "# the host's own\n")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    check = """grep -q "the host's own" "$SSL_CERT_FILE\""""
    with_check = {"network": True, "before-each": check}
    yard.add(image="manylinux", build=with_check, test={"network": True, "run": check})
    yard.build()


def test_the_three_ways_in_pull_it_from_a_registry_with_no_flag(yard, official, monkeypatch, tmp_path):
    write_files(yard.root / "project", extension_project())
    (yard.root / "requirements.txt").write_text("packaging\n")
    with in_a_registry(official.image, tmp_path) as served:
        monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", str(tmp_path / "registries.conf"))
        monkeypatch.setenv("RVWHEELS_MANYLINUX_IMAGE", served)
        by_name = yard.build("lru-dict", "--yes")
        assert f"pulling {served}" in by_name.err
        assert "the image has no cp312" in [job["reason"] for job in by_name.json["jobs"]]
        yard.build("./project", "--yes")
        assert {record_of(wheel)["image"]["reference"] for wheel in yard.wheels} == {served}
        assert "debian" not in yard.build("-r", "requirements.txt", "--yes").err
