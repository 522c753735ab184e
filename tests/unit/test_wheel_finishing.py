import contextlib
import json
import zipfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hypothesis import given
from hypothesis import strategies as st
from packaging.metadata import Metadata

from builder.errors import FailedError
from builder.record import BundledLibrary, FileHash, Origin
from builder.wheel.licenses.collected import CollectedLicenses
from builder.wheel.metadata import Headers
from builder.wheel.writer import retag
from tests.support.plain_wheels import INFO, METADATA, finish, plain_wheel, verified_files

SBOM = f"{INFO}/sboms/rvwheels.cdx.json"
COLLECTED = CollectedLicenses(
    bundled=(
        BundledLibrary(
            filename="libgmp-0123abcd.so.10.5.0",
            package="libgmp10",
            version="2:6.3.0+dfsg-3",
            package_type="deb",
            license="GPL-2.0-or-later OR LGPL-3.0-or-later",
            license_files=("bundled/libgmp10/copyright",),
            copyleft=True,
        ),
        BundledLibrary(filename="libown-0123abcd.so.2.1", license="our own terms"),
    ),
    texts={"bundled/libgmp10/copyright": b"gmp", "LICENSE.json": b"json"},
    static=("LICENSE.json",),
)


@pytest.mark.parametrize(
    ("granted", "expected"),
    [
        ("manylinux_2_31_riscv64", "manylinux_2_31_riscv64.manylinux_2_39_riscv64"),
        ("manylinux_2_39_riscv64", "manylinux_2_39_riscv64"),
        ("manylinux_2_38_riscv64.manylinux_2_41_riscv64", "manylinux_2_38_riscv64.manylinux_2_39_riscv64"),
        ("linux_riscv64", "manylinux_2_39_riscv64"),
        ("any", "any"),
    ],
)
def test_name_and_wheel_file_agree_on_tags_and_build(tmp_path, granted, expected):
    wheel = finish(plain_wheel(tmp_path, tag=f"py3-none-{granted}"), build_tag="2")
    assert wheel.name == f"demo-1.0-2-py3-none-{expected}.whl"
    stated = Headers.parse(verified_files(wheel)[f"{INFO}/WHEEL"])
    assert stated.values("Tag") == [f"py3-none-{platform}" for platform in expected.split(".")]
    assert stated.values("Build") == ["2"]


@pytest.mark.parametrize(
    ("platform", "problem"),
    [
        ("manylinux_2_41_riscv64", r"needs glibc 2\.41.*\ndemo/tool uses a symbol of that release$"),
        ("linux_riscv64", "holds demo/tool, but auditwheel granted it no manylinux tag"),
        ("manylinux_2_28_x86_64", "not a wheel for riscv64"),
    ],
)
def test_wheel_that_cannot_carry_the_tag_fails(tmp_path, platform, problem):
    with pytest.raises(FailedError, match=problem):
        finish(plain_wheel(tmp_path, {"demo/tool": b"\x7fELF GLIBC_2.41\0"}, tag=f"py3-none-{platform}"))


def test_bytes_do_not_depend_on_order_or_auditwheels_sbom(tmp_path):
    files = {"demo/b.py": "b", "demo/a,é.py": "a", "demo/tool": "t"}
    noise = {"demo/": "", f"{INFO}/sboms/auditwheel.cdx.json": "{}", f"{INFO}/RECORD.jws": "x"}
    first, second = (
        finish(
            plain_wheel(tmp_path / name, content, executable=["demo/tool"]),
            COLLECTED,
            source_date_epoch=10**9,
        )
        for name, content in (("one", files), ("two", dict(reversed(files.items())) | noise))
    )
    assert first.read_bytes() == second.read_bytes()
    assert list(verified_files(first))[-1] == f"{INFO}/RECORD"
    with zipfile.ZipFile(first) as archive:
        for entry in archive.infolist():
            assert entry.date_time == (2001, 9, 9, 1, 46, 40)
            assert entry.external_attr >> 16 == (0o100755 if entry.filename == "demo/tool" else 0o100644)
            assert entry.compress_type == zipfile.ZIP_DEFLATED
            assert not entry.flag_bits & 0x08, "a data descriptor"


@pytest.mark.parametrize(("epoch", "year"), [(None, 1980), (0, 1980), (2**40, 2107)])
def test_times_that_zip_cannot_hold_are_clamped(tmp_path, epoch, year):
    with zipfile.ZipFile(finish(plain_wheel(tmp_path), source_date_epoch=epoch)) as archive:
        assert {entry.date_time[0] for entry in archive.infolist()} == {year}


def test_old_metadata_becomes_valid_pep_639(tmp_path):
    fields = "License: MIT\n  and more\nLicense-File: docs/COPYING\nLicense-File: GONE\nLicense-File: ../UP\n"
    own = {f"{INFO}/COPYING": "own", f"{INFO}/UP": "up"}
    files = verified_files(finish(plain_wheel(tmp_path, own, fields=fields), COLLECTED))
    metadata = Metadata.from_email(files[f"{INFO}/METADATA"], validate=True)
    assert metadata.metadata_version == "2.4"
    assert metadata.description == "A demo.\n"
    assert b"License: MIT\n  and more\n" in files[f"{INFO}/METADATA"]
    assert {name: files[f"{INFO}/licenses/{name}"] for name in metadata.license_files} == {
        "docs/COPYING": b"own",
        "UP": b"up",
        **COLLECTED.texts,
    }


def test_newer_metadata_keeps_its_version_and_line_endings(tmp_path):
    text = METADATA.format("License-Expression: MIT\n").replace("2.1", "2.5").replace("\n", "\r\n")
    files = verified_files(finish(plain_wheel(tmp_path, {f"{INFO}/METADATA": text}), COLLECTED))
    metadata = Metadata.from_email(files[f"{INFO}/METADATA"], validate=True)
    assert (metadata.metadata_version, metadata.license_expression) == ("2.5", "MIT")
    assert sorted(metadata.license_files) == sorted(COLLECTED.texts)


def test_metadata_is_untouched_when_there_is_nothing_to_add(tmp_path):
    files = verified_files(finish(plain_wheel(tmp_path, fields="License-File: X\n")))
    assert files[f"{INFO}/METADATA"].decode() == METADATA.format("License-File: X\n")


@pytest.mark.parametrize(
    ("own", "problem"),
    [("LICENSE.json", "already has a different licence file"), ("bundled", "both a file and a folder")],
)
def test_projects_own_licence_is_never_overwritten(tmp_path, own, problem):
    with pytest.raises(FailedError, match=problem):
        finish(plain_wheel(tmp_path, {f"{INFO}/licenses/{own}": "mine"}), COLLECTED)


def test_sbom_is_valid_cyclonedx_and_names_every_part(tmp_path):
    wheel = finish(
        plain_wheel(tmp_path),
        COLLECTED,
        source=Origin(kind="git", url="git@example.org:demo/demo.git", commit="c" * 40),
        resources={"data": Origin(kind="url", url="https://u:p@example.org/a b.tgz?key=k", sha256="d" * 64)},
        patches=(FileHash(filename="0001-fix.patch", sha256="e" * 64),),
    )
    text = verified_files(wheel)[SBOM].decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    parts = {component["name"]: component for component in json.loads(text)["components"]}
    assert parts["demo"]["externalReferences"][0]["url"] == "ssh://example.org/demo/demo.git"
    assert {"name": "rvwheels:commit", "value": "c" * 40} in parts["demo"]["properties"]
    assert parts["data"]["externalReferences"][0]["url"] == "https://example.org/a%20b.tgz"
    assert parts["0001-fix.patch"]["hashes"][0]["content"] == "e" * 64
    assert parts["libgmp10"]["purl"] == "pkg:deb/debian/libgmp10@2:6.3.0%2Bdfsg-3"
    assert parts["libgmp10"]["licenses"] == [{"expression": "GPL-2.0-or-later OR LGPL-3.0-or-later"}]
    assert parts["libown-0123abcd.so.2.1"]["licenses"] == [{"license": {"name": "our own terms"}}]


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        ("path", "/home/here/demo"),
        ("git", "/home/here/demo"),
        ("git", "../here"),
        ("url", "file:///home/here/demo.tgz"),
        ("sdist", "https://mirror.here.example/demo.tgz"),
    ],
)
def test_sbom_says_nothing_of_this_machine(tmp_path, kind, url):
    assert (
        b"here" not in verified_files(finish(plain_wheel(tmp_path), source=Origin(kind=kind, url=url)))[SBOM]
    )


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"../out.py": ""}, "not a plain relative path"),
        ({"/out.py": ""}, "not a plain relative path"),
        ({f"{INFO}/WHEEL": None}, "has no demo-1.0.dist-info/WHEEL"),
        ({f"{INFO}/METADATA": "no fields"}, "needs one Metadata-Version"),
        ({"other-1.dist-info/METADATA": ""}, "must have one .dist-info"),
    ],
)
def test_malformed_wheel_is_refused_by_name(tmp_path, files, problem):
    with pytest.raises(FailedError, match=f"demo-1.0-.* is not a valid wheel: .*{problem}"):
        finish(plain_wheel(tmp_path, files))


def test_damaged_content_leaves_no_output(tmp_path):
    wheel = plain_wheel(tmp_path, {"demo/data": "precious"})
    wheel.write_bytes(wheel.read_bytes().replace(b"precious", b"previous"))
    with pytest.raises(FailedError, match="cannot read demo/data: Bad CRC"):
        finish(wheel)
    assert list(tmp_path.glob("out/*")) == []


def test_a_script_that_names_the_builds_python_gets_one_that_users_have(tmp_path):
    script = "#!/job/venv/bin/python3.13 -u\nprint()\n"
    wheel = finish(plain_wheel(tmp_path, {"demo-1.0.data/scripts/a": script, "demo/b": script}))
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("demo-1.0.data/scripts/a") == b"#!python -u\nprint()\n"
        assert archive.read("demo/b") == b"#!/usr/bin/env python3 -u\nprint()\n"
        assert archive.getinfo("demo/b").external_attr >> 16 & 0o111


@given(place=st.integers(0, 10**6), byte=st.integers(0, 255), cut=st.booleans())
def test_any_damage_gives_a_sound_wheel_or_a_clear_error(tmp_path_factory, place, byte, cut):
    wheel = plain_wheel(tmp_path_factory.mktemp("damaged"))
    content = bytearray(wheel.read_bytes())
    content[place % len(content)] = byte
    wheel.write_bytes(content[: place % len(content)] if cut else content)
    with contextlib.suppress(FailedError):
        assert SBOM in verified_files(finish(wheel))


def test_retag_makes_a_platform_wheel_and_keeps_execute_bits(tmp_path):
    files = {"demo/tool": "t", "demo-1.0.data/purelib/extra.py": "e"}
    pure = plain_wheel(tmp_path, files, tag="py2.py3-none-any", executable=["demo/tool"])
    wheel = retag(pure, tmp_path / "out", python="py3", platform="linux_riscv64")
    assert wheel.name == "demo-1.0-py3-none-linux_riscv64.whl"
    content = verified_files(wheel)
    assert content["extra.py"] == b"e"
    assert (
        content[f"{INFO}/WHEEL"]
        == b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_riscv64\n\n"
    )
    with zipfile.ZipFile(wheel) as archive:
        assert archive.getinfo("demo/tool").external_attr >> 16 == 0o100755


def test_retag_in_place_changes_only_what_is_asked(tmp_path):
    wheel = retag(plain_wheel(tmp_path, tag="cp313-cp313-linux_riscv64"), tmp_path, abi="abi3")
    assert retag(wheel, tmp_path, abi="abi3").name == "demo-1.0-cp313-abi3-linux_riscv64.whl"
    assert b"Tag: cp313-abi3-linux_riscv64\n" in verified_files(wheel)[f"{INFO}/WHEEL"]
