"""What the audit says of a wheel as an archive: RECORD, names, licences, damage and size."""

import struct
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.errors import InputError
from builder.wheel.audit import RULE_NAMES, allowed_libraries, audit_wheel
from builder.wheel.audit.instructions import decode
from builder.wheel.audit.rules.isa_baseline import declared_extensions
from tests.support.audit_wheels import INFO, hashed, only_finding, packed, rules_broken
from tests.support.cli import rvwheels

EMPTY = hashed(b"")


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda record: None, "is missing"),
        (lambda record: b"\xff\xfe", "is not a table"),
        (lambda record: record + "a,b\n", "is not a table"),
        (lambda record: record.split("\n", 1)[1], "is not listed"),
        (lambda record: record + f"gone.py,{EMPTY},0\n", "not in the wheel"),
        (lambda record: record.replace(EMPTY, hashed(b"x")), "differs"),
        (lambda record: record.replace(f"{EMPTY},0", f"{EMPTY},1"), "differs"),
        (lambda record: record.replace(EMPTY, ""), "no sha256"),
        (lambda record: record.replace(EMPTY, hashed(b"", "md5")), "no sha256"),
    ],
)
def test_record_must_describe_the_wheel(tmp_path, edit, said):
    assert said in only_finding(packed(tmp_path, edit_record=edit), "record").message


def test_record_may_use_sha512_folders_and_crlf(tmp_path):
    def edit(record):
        return (record.replace(EMPTY, hashed(b"", "sha512")) + "demo/,,\n\n").replace("\n", "\r\n")

    assert rules_broken(packed(tmp_path, edit_record=edit)) == []


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"../outside.py": ""}, "outside the installation"),
        ({f"{INFO}/WHEEL": None}, "is missing"),
        ({"other-1.dist-info/METADATA": ""}, "several .dist-info"),
        ({f"{INFO}/METADATA": "Name: demo\nVersion: 2.0\n"}, "says demo 2.0"),
        ({f"{INFO}/METADATA": "Name: other\nVersion: 1.0\n"}, "says other 1.0"),
    ],
)
def test_layout_and_metadata_must_fit_the_file_name(tmp_path, files, said):
    assert said in only_finding(packed(tmp_path, files), "record").message


def test_many_stale_files_are_summed_up(tmp_path):
    files = {f"demo/{number}.py": "" for number in range(99)}
    findings = audit_wheel(
        packed(tmp_path, files, edit_record=lambda text: text.replace(EMPTY, hashed(b"x")))
    )
    assert len(findings) == 10
    assert "90 more" in findings[-1].message


@pytest.mark.parametrize(
    ("built", "name", "pinned", "sound"),
    [
        ("1.0", "Demo", "1.0.0", True),
        ("1.0+g1234", "demo", "1.0", True),
        ("1.0+cpu.g1", "demo", "1.0+cpu", True),
        ("1.0+gpu", "demo", "1.0+cpu", False),
        ("0.1.dev1", "demo", "1.0", False),
        ("1.0", "other", "1.0", False),
    ],
)
def test_name_and_version_must_fit_the_recipe(tmp_path, built, name, pinned, sound):
    assert rules_broken(packed(tmp_path, version=built), name=name, version=pinned) == (
        [] if sound else ["record"]
    )


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        (f"{INFO}/COPYING.LESSER", True),
        ("demo/LICENCE-MIT", True),
        (f"{INFO}/licenses/terms.txt", True),
        (f"{INFO}/licenses/AUTHORS", False),
        ("demo/license.py", False),
    ],
)
def test_any_licence_text_counts(tmp_path, name, counts):
    wheel = packed(tmp_path, {f"{INFO}/licenses/LICENSE": None, name: "text"})
    assert rules_broken(wheel) == ([] if counts else ["missing-license"])


def test_waived_finding_keeps_its_severity_and_gains_the_reason(tmp_path):
    finding = only_finding(
        packed(tmp_path, tag="py3-none-linux_riscv64"), "platform-tag", allow={"platform-tag": "private"}
    )
    assert (finding.severity, finding.waived) == ("error", "private")


def test_misspelt_waiver_is_refused(tmp_path):
    with pytest.raises(InputError) as raised:
        audit_wheel(packed(tmp_path), allow={"isa_baseline": "dispatch"})
    assert "isa-baseline" in raised.value.hint


def test_rules_are_documented(request):
    page = (request.config.rootpath / "docs/concepts/checks.md").read_text()
    assert [rule for rule in RULE_NAMES if f"| `{rule}` |" not in page] == []


def test_policy_allows_the_base_system_only():
    assert {"libc.so.6", "libatomic.so.1", "ld-linux-riscv64-lp64d.so.1"} <= allowed_libraries()
    assert "libssl.so.3" not in allowed_libraries()


@pytest.mark.parametrize(
    ("architecture", "extensions"),
    [
        (
            "rv64i2p1_m2p0_a2p1_f2p2_d2p2_c2p0_zicsr2p0_zifencei2p0_zmmul1p0_zaamo1p0_zalrsc1p0_zca1p0_zcd1p0",
            [],
        ),
        ("rv64i2p1_zihintpause2p0_zicbop1p0", []),
        ("rv64i2p1_b1p0_v1p0_zcb1p0_zve64d1p0_zvl128b1p0_xtheadba1p0", ["B", "V", "Zcb", "Xtheadba"]),
        ("rv64imafdcv_zba", ["V", "Zba"]),
        ("rv64i2p1_zve32x1p0_zvl32b1p0", ["Zve32x"]),
    ],
)
def test_only_additions_to_rv64gc_are_extensions(architecture, extensions):
    assert declared_extensions(architecture) == extensions


@given(st.binary(max_size=64), st.integers(0, 32))
def test_decoding_from_the_middle_finds_the_same_instructions(code, halfwords):
    code = b"\x01\0" + code
    whole, start = list(decode(code, 0, aligned=True)), 2 * halfwords
    assert set(decode(code[start:], start, aligned=False)) <= set(whole)


def test_every_truncation_and_flipped_byte_ends_in_findings_or_a_clear_error(tmp_path):
    wheel = packed(tmp_path)
    whole, refused = wheel.read_bytes(), 0
    damaged = [whole[:at] for at in range(0, len(whole), 97)]
    damaged += [whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in range(len(whole))]
    for data in damaged:
        wheel.write_bytes(data)
        try:
            audit_wheel(wheel)
        except InputError as error:
            assert wheel.name in error.message
            refused += 1
    assert refused > len(damaged) // 2


@pytest.mark.parametrize(("files", "limit"), [(1, "100 times"), (20, "32 GiB")])
def test_zip_bomb_is_refused_by_its_stated_size(tmp_path, files, limit):
    wheel = packed(tmp_path, {f"demo/zeros{number}": "" for number in range(files)})
    data = bytearray(wheel.read_bytes())
    for number in range(files):
        entry = data.rindex(b"PK\x01\x02", 0, data.rindex(b"demo/zeros%dPK" % number))
        struct.pack_into("<I", data, entry + 24, 2 << 30)
    wheel.write_bytes(data)
    with pytest.raises(InputError, match=f"zip bomb.*limit is {limit}"):
        audit_wheel(wheel)


def test_compression_without_a_bound_is_refused(tmp_path):
    wheel = packed(tmp_path)
    with zipfile.ZipFile(wheel, "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("demo/zeros", bytes(1000))
    with pytest.raises(InputError, match="another method than deflate"):
        audit_wheel(wheel)


def test_unreadable_wheel_does_not_hide_the_findings_of_others(tmp_path):
    (tmp_path / "notes.txt").touch()
    faulty = packed(tmp_path, tag="py3-none-linux_riscv64")
    outcome = rvwheels(
        "audit", "--json", "gone-1-py3-none-any.whl", "notes.txt", faulty, cwd=tmp_path, expect=2
    )
    assert [(found["rule"], found["wheel"]) for found in outcome.json["findings"]] == [
        ("platform-tag", faulty.name)
    ]
    assert "no such file" in outcome.err
    assert "notes.txt: not the name of a wheel" in outcome.json["error"]["message"]
