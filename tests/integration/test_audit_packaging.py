"""Faults in how really compiled files were packed, each beside its sound counterpart."""

import shutil
import struct
import subprocess

import pytest

from builder.record import BundledLibrary
from builder.wheel.audit import audit_wheel
from builder.wheel.run_time_choice import by_origin
from tests.support.audit_wheels import (
    FUNCTION,
    MAIN,
    MODULE,
    compiled,
    only_finding,
    packed,
    rules_broken,
    stripped,
)

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"
SYSROOT = "/usr/riscv64-linux-gnu"


def test_a_git_lfs_pointer_is_found_and_text_about_one_is_not(tmp_path):
    files = {"demo/model.bin": POINTER, "demo/crlf.bin": POINTER.replace("\n", "\r\n")}
    findings = audit_wheel(packed(tmp_path, files))
    assert [(each.rule, each.file, each.is_fatal) for each in findings] == [
        ("lfs-pointer", name, True) for name in files
    ]
    assert rules_broken(packed(tmp_path, {"demo/lfs.txt": f"{POINTER}is what a pointer holds\n"})) == []


def test_copies_under_one_soname_are_found_and_namesake_plugins_are_not(tmp_path):
    library = compiled(tmp_path / "libcore.so", FUNCTION, "-Wl,-soname,libcore.so.1")
    copies = {f"demo/libcore.so{suffix}": library for suffix in ("", ".1", ".1.0.0")}
    finding = only_finding(packed(tmp_path, copies), "duplicate-library")
    assert finding.file == "demo/libcore.so.1"
    assert "with demo/libcore.so, demo/libcore.so.1.0.0:" in finding.message
    other = compiled(tmp_path / "other.so", "int other;", "-Wl,-soname,libcore.so.1")
    assert rules_broken(packed(tmp_path, {"demo/a/core.so": library, "demo/b/core.so": other})) == []


def test_a_large_file_of_mostly_debug_sections_is_found_until_it_is_stripped(tmp_path):
    members = "".join(f"int a_member_with_a_long_name_{number};" for number in range(25000))
    module = compiled(tmp_path / "m.so", f"struct big {{ {members} }} *big; {FUNCTION}", "-g")
    assert (
        "repair: {strip: true}" in only_finding(packed(tmp_path, {MODULE: module}), "debug-sections").message
    )
    assert rules_broken(packed(tmp_path, {MODULE: stripped(module, "symbols")})) == []
    assert rules_broken(packed(tmp_path, {MODULE: compiled(tmp_path / "small.so", FUNCTION, "-g3")})) == []


def with_last_segment(path, shift=0, alignment=4096):
    """Its data moves to the end of the file, `shift` bytes from a congruent place."""
    data = bytearray(path.read_bytes())
    (table,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    header = max(at for at in range(table, table + 56 * count, 56) if data[at : at + 4] == b"\1\0\0\0")
    offset, _, _, size = struct.unpack_from("<4Q", data, header + 8)
    data += bytes((offset - len(data)) % 4096 + shift)
    struct.pack_into("<Q", data, header + 8, len(data))
    struct.pack_into("<Q", data, header + 48, alignment)
    path.write_bytes(data + data[offset : offset + size])
    return path


@pytest.mark.parametrize("shift", [0, 8])
def test_a_segment_is_misaligned_exactly_when_glibc_refuses_it(tmp_path, shift):
    module = with_last_segment(compiled(tmp_path / "m.so", FUNCTION), shift)
    loader = [shutil.which("qemu-riscv64-static"), f"{SYSROOT}/lib/ld-linux-riscv64-lp64d.so.1"]
    done = subprocess.run([*loader, "--list", module], capture_output=True, text=True, check=False)
    assert ("not page-aligned" in done.stderr, bool(done.returncode)) == (bool(shift), bool(shift)), (
        done.stderr
    )
    findings = audit_wheel(packed(tmp_path, {MODULE: module}))
    assert [(each.rule, each.severity) for each in findings] == [("misaligned-segment", "error")][:shift]


def test_a_misaligned_program_is_found_and_a_stated_alignment_counts_only_for_an_old_glibc(tmp_path):
    program = with_last_segment(compiled(tmp_path / "tool", MAIN), 8)
    assert "kernel" in only_finding(packed(tmp_path, {"demo/tool": program}), "misaligned-segment").message
    files = {MODULE: with_last_segment(compiled(tmp_path / "m.so", FUNCTION), alignment=8)}
    assert rules_broken(packed(tmp_path, files)) == []
    old = packed(tmp_path, files, tag="cp313-cp313-manylinux_2_31_riscv64")
    assert "before 2.35" in only_finding(old, "misaligned-segment").message


def test_only_the_distributions_own_library_is_left_to_the_test_on_rv64gc(tmp_path):
    library = compiled(tmp_path / "lib.so", FUNCTION, "-march=rv64gc_zbb")
    names = ["libcrypto-0123abcd.so.3", "libown-0123abcd.so.1"]
    findings = audit_wheel(packed(tmp_path, {MODULE: library} | {f"demo.libs/{n}": library for n in names}))
    assert ["-march=rv64gc" in finding.message for finding in findings] == [True, False, False]
    bundled = [
        BundledLibrary(filename=names[0], package="libssl3t64", package_type="deb"),
        BundledLibrary(filename=names[1]),
    ]
    module, system, own = (by_origin(finding, bundled) for finding in findings)
    assert module.is_fatal and own.is_fatal and "libssl3t64" in system.waived


@pytest.mark.parametrize(
    ("path", "is_fault"),
    [
        ("/tmp/tmpab_1/wheel/platlib/demo/table.txt", True),
        ("/job/prefix/demo/data", True),
        ("/job/src/demo/data/", True),
        ("/job/src/demo/_m.c", False),
        ("/job/src/demo/__init__.py", False),
        ("/job/src/demo", False),
        ("/job/src/other/table.txt", False),
        ("/usr/share/demo/table.txt", False),
        ("/project/demo/table.txt", True),
        ("https://example.org/project/demo/table.txt", False),
    ],
)
def test_a_path_of_the_build_is_a_fault_if_it_leads_to_the_wheels_data(tmp_path, path, is_fault):
    data = {"demo/table.txt": "", "demo/data/a.bin": "", "demo/_m.c": ""}
    module = compiled(tmp_path / "m.so", f'const char *path(void) {{ return "{path}"; }}')
    for files in ({MODULE: module}, {"demo/config.py": f"PATH = {path!r}"}):
        assert rules_broken(packed(tmp_path, data | files)) == ["build-path"] * is_fault


def test_a_waiver_can_be_narrowed_to_files(tmp_path):
    scripts = dict.fromkeys(("demo/a.sh", "demo/b.sh"), "#!/job/prefix/bin/sh\n")
    findings = audit_wheel(packed(tmp_path, scripts), allow={"build-path": {"a.*": "never run"}})
    assert [(each.file, each.waived) for each in findings] == [
        ("demo/a.sh", "never run"),
        ("demo/b.sh", None),
    ]


def test_a_bundled_librarys_licence_does_not_stand_in_for_the_projects(tmp_path):
    texts = {
        "demo-1.0.dist-info/licenses/LICENSE": None,
        "demo-1.0.dist-info/licenses/bundled/z/COPYING": "z",
    }
    assert rules_broken(packed(tmp_path, texts)) == ["missing-license"]
