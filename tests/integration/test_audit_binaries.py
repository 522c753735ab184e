"""The rules about ELF files and their installation: each fault beside its sound counterpart."""

import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from builder.wheel.audit import audit_wheel
from tests.support.audit_wheels import (
    FUNCTION,
    INFO,
    MAIN,
    MODULE,
    PLATFORM,
    compiled,
    only_finding,
    packed,
    rules_broken,
    stripped,
    tool,
)
from tests.support.cli import rvwheels

PATCHELF = Path(sys.executable).with_name("patchelf")
USES_ANSWER = "int answer(void); int twice(void) { return 2 * answer(); }"
USES_LIBC = 'int puts(const char *); int greet(void) { return puts("hello"); }'


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("module") / "m.so", USES_LIBC)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("program") / "p", MAIN)


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    return compiled(
        tmp_path_factory.mktemp("answer") / "libanswer.so.1", FUNCTION, "-Wl,-soname,libanswer.so.1"
    )


def test_module_and_program_are_sound(tmp_path, module, program):
    assert audit_wheel(packed(tmp_path, {MODULE: module, "demo/bin/p": program})) == ()


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["-mabi=lp64"], "lp64 (soft-float) ABI"), (["-march=rv32gc", "-mabi=ilp32d"], "riscv32")],
)
def test_other_abi_is_foreign_alone_and_in_an_archive(tmp_path, flags, said):
    foreign = compiled(tmp_path / "an_object_with_a_long_name.o", FUNCTION, *flags)
    assert said in only_finding(packed(tmp_path, {"demo/data.bin": foreign}), "foreign-binary").message
    archive = tmp_path / "lib.a"
    tool("ar", "rcs", archive, compiled(tmp_path / "sound.o", FUNCTION))
    assert rules_broken(packed(tmp_path, {"demo/lib.a": archive})) == []
    tool("ar", "q", archive, foreign)
    assert (
        f"holds {foreign.name}:"
        in only_finding(packed(tmp_path, {"demo/lib.a": archive}), "foreign-binary").message
    )


def test_other_machine_is_foreign(tmp_path, module):
    data = bytearray(module.read_bytes())
    data[18] = 62  # works on a riscv64 host too, whose own programs are not foreign
    assert "x86_64" in only_finding(packed(tmp_path, {MODULE: bytes(data)}), "foreign-binary").message


def test_native_code_in_an_any_wheel_is_foreign(tmp_path, program):
    wheel = packed(tmp_path, {"demo/p": program}, tag="py3-none-any")
    assert "`any`" in only_finding(wheel, "foreign-binary").message
    assert rules_broken(packed(tmp_path, tag="py3-none-any")) == []


def test_debug_information_and_wrapped_data_are_sound(tmp_path, program):
    tool("objcopy", "--only-keep-debug", program, tmp_path / "p.debug")
    tool("objcopy", "-I", "binary", "-O", "elf64-littleriscv", program, tmp_path / "blob.o")
    files = {f"demo/{name}": (tmp_path / name).read_bytes() for name in ("p.debug", "blob.o")}
    assert rules_broken(packed(tmp_path, files)) == []


def test_damaged_binaries_give_findings_and_never_a_crash(tmp_path, answer):
    source = USES_ANSWER + 'long t(void) { long t; __asm__ volatile("rdcycle %0" : "=r"(t)); return t; }'
    whole = compiled(tmp_path / "m.so", source, answer, "-fasynchronous-unwind-tables").read_bytes()
    assert "truncated" in only_finding(packed(tmp_path, {MODULE: whole[:900]}), "foreign-binary").message
    chance, seen = random.Random(4), set()
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(40):
            data[chance.randrange(20, len(data))] = chance.choice([0, 1, 0xFF, chance.randrange(256)])
        seen.update(rules_broken(packed(tmp_path, {MODULE: bytes(data)})))
    assert {"foreign-binary", "privileged-counter"} <= seen


@pytest.mark.parametrize(("flags", "sound"), [([], False), (["-Wl,-Ttext-segment=0x200000"], True)])
def test_patchelf_pushes_a_fixed_address_program_too_low(tmp_path, flags, sound):
    program = compiled(tmp_path / "p", MAIN, "-no-pie", *flags)
    assert rules_broken(packed(tmp_path, {"demo/p": program})) == []
    subprocess.run([PATCHELF, "--force-rpath", "--set-rpath", "$ORIGIN/../demo.libs", program], check=True)
    assert rules_broken(packed(tmp_path, {"demo/p": program})) == ([] if sound else ["low-load-address"])


def test_executable_stack_is_a_fault_only_in_a_shared_object(tmp_path):
    wheel = packed(tmp_path, {MODULE: compiled(tmp_path / "m.so", FUNCTION, "-Wl,-z,execstack")})
    assert "noexecstack" in only_finding(wheel, "executable-stack").message
    assert (
        rules_broken(packed(tmp_path, {"demo/p": compiled(tmp_path / "p", MAIN, "-Wl,-z,execstack")})) == []
    )


@pytest.mark.parametrize("how", ["nothing", "sections"])
def test_needed_library_must_be_bundled_or_excluded(tmp_path, answer, how):
    wheel = packed(tmp_path, {MODULE: stripped(compiled(tmp_path / "m.so", USES_ANSWER, answer), how)})
    assert "exclude: [libanswer.so.1]" in only_finding(wheel, "unresolved-library").message
    assert rules_broken(wheel, exclude=["libanswer.so*"]) == []


@pytest.mark.parametrize(
    ("place", "run_path", "sound"),
    [
        (MODULE, "$ORIGIN/../demo.libs", True),
        (MODULE, "/build/lib:${ORIGIN}/../demo.libs/", True),
        (f"demo-1.0.data/platlib/{MODULE}", "$ORIGIN/../demo.libs", True),
        (MODULE, "$ORIGIN", False),
        (MODULE, "demo.libs", False),
        ("demo-1.0.data/scripts/p", "$ORIGIN/../../demo.libs", False),
        ("demo-1.0.data/scripts/p", "$ORIGIN/../lib/python3.13/site-packages/demo.libs", True),
    ],
)
def test_bundled_library_must_be_on_the_run_path_once_installed(tmp_path, answer, place, run_path, sound):
    user = compiled(tmp_path / Path(place).name, USES_ANSWER + MAIN, answer, f"-Wl,-rpath,{run_path}")
    wheel = packed(tmp_path, {place: user, "demo.libs/libanswer.so.1": answer})
    assert rules_broken(wheel) == ([] if sound else ["unresolved-library"])


@pytest.mark.parametrize(("tags", "sound"), [("--disable-new-dtags", True), ("--enable-new-dtags", False)])
def test_only_rpath_is_inherited_as_the_real_loader_confirms(tmp_path, answer, tags, sound):
    (tmp_path / "libs").mkdir()
    (tmp_path / "libs" / answer.name).write_bytes(answer.read_bytes())
    middle = compiled(tmp_path / "libs/libmiddle.so", USES_ANSWER, answer, "-Wl,-soname,libmiddle.so")
    source = "int twice(void); int main(void) { return twice() - 84; }"
    program = compiled(
        tmp_path / "p", source, middle, f"-Wl,{tags},-rpath,$ORIGIN/libs,-rpath-link,{answer.parent}"
    )
    root = Path(tool("gcc", "-print-file-name=libc.so.6").strip()).resolve().parents[1]
    ran = subprocess.run(["qemu-riscv64-static", "-L", root, program], capture_output=True, text=True)
    assert (ran.returncode == 0) if sound else ("libanswer.so.1: cannot open" in ran.stderr)
    files = {"demo/libs/libmiddle.so": middle, f"demo/libs/{answer.name}": answer, "demo/p": program}
    assert rules_broken(packed(tmp_path, files)) == ([] if sound else ["unresolved-library"])


@pytest.mark.parametrize("how", ["nothing", "sections"])
def test_atomics_need_libatomic_from_the_system_or_the_wheel(tmp_path, how):
    source = "__int128 swap(__int128 *at) { return __atomic_exchange_n(at, 1, 5); }"
    wheel = packed(tmp_path, {MODULE: stripped(compiled(tmp_path / "m.so", source), how)})
    assert "__atomic_exchange_16" in only_finding(wheel, "unresolved-library").message
    assert rules_broken(packed(tmp_path, {MODULE: compiled(tmp_path / "m.so", source, "-latomic")})) == []
    provider = ".globl __atomic_exchange_16\n__atomic_exchange_16: ret"
    own = compiled(tmp_path / "libown.so", provider, "-Wl,-soname,libown.so", language="assembler")
    module = compiled(tmp_path / "m.so", source, own, "-Wl,-rpath,$ORIGIN")
    assert rules_broken(packed(tmp_path, {MODULE: module, "demo/libown.so": stripped(own, how)})) == []


def test_loader_outside_the_standard_place_is_unresolved(tmp_path):
    program = compiled(tmp_path / "p", MAIN, "-Wl,--dynamic-linker=/opt/toolchain/ld.so")
    assert (
        "/opt/toolchain" in only_finding(packed(tmp_path, {"demo/p": program}), "unresolved-library").message
    )


@pytest.mark.parametrize(
    ("suffix", "tag", "sound"),
    [
        ("cpython-313-riscv64-linux-gnu.so", "cp313-cp313", True),
        ("cpython-314t-riscv64-linux-gnu.so", "cp314-cp314t", True),
        ("abi3.so", "cp39-abi3", True),
        ("abi3.so", "cp313-cp313", True),
        ("so", "py3-none", True),
        ("pypy311-pp73-riscv64-linux-gnu.so", "pp311-pypy311_pp73", True),
        ("cpython-312-riscv64-linux-gnu.so", "cp313-cp313", False),
        ("cpython-314-riscv64-linux-gnu.so", "cp314-cp314t", False),
        ("cpython-313-x86_64-linux-gnu.so", "cp313-cp313", False),
        ("cpython-313-riscv64-linux-musl.so", "cp313-cp313", False),
        ("cpython-313-riscv64-linux-gnu.so", "cp313-abi3", False),
        ("cpython-313-riscv64-linux-gnu.so", "py3-none", False),
        ("abi3.so", "cp314-cp314t", False),
        ("cp313-win_amd64.pyd", "cp313-cp313", False),
    ],
)
def test_module_name_must_fit_the_tag(tmp_path, module, suffix, tag, sound):
    wheel = packed(tmp_path, {f"demo/_speed.{suffix}": module}, tag=f"{tag}-{PLATFORM}")
    assert rules_broken(wheel) == ([] if sound else ["abi-mismatch"])


def test_free_threaded_code_is_recognised_under_a_plain_name(tmp_path):
    source = "void _Py_DecRefShared(void *); void drop(void *object) { _Py_DecRefShared(object); }"
    files = {"demo/_speed.so": compiled(tmp_path / "m.so", source)}
    assert rules_broken(packed(tmp_path, files)) == ["abi-mismatch"]
    assert rules_broken(packed(tmp_path, files, tag=f"cp314-cp314t-{PLATFORM}")) == []


@pytest.mark.parametrize(
    ("platform", "said"),
    [
        ("linux_riscv64", "linux_riscv64"),
        ("manylinux_2_39_x86_64", "x86_64"),
        ("manylinux_2_31_riscv64", "GLIBC_2.34"),
        (f"manylinux_2_31_riscv64.{PLATFORM}", "GLIBC_2.34"),
        (f"{PLATFORM}.musllinux_1_2_riscv64", "from glibc"),
    ],
)
def test_tag_must_keep_its_promise(tmp_path, program, platform, said):
    wheel = packed(tmp_path, {"demo/p": program}, tag=f"py3-none-{platform}")
    assert said in only_finding(wheel, "platform-tag").message


def test_static_program_may_carry_old_and_musllinux_tags(tmp_path):
    files = {"demo-1.0.data/scripts/p": compiled(tmp_path / "p", MAIN, "-static")}
    assert (
        rules_broken(packed(tmp_path, files, tag="py3-none-manylinux_2_17_riscv64.musllinux_1_1_riscv64"))
        == []
    )


def test_new_symbols_count_only_when_the_system_must_supply_them(tmp_path):
    (tmp_path / "versions").write_text("GLIBCXX_3.4.99 { global: *; };")
    flags = f"-Wl,-soname,libstdc++.so.6,--version-script,{tmp_path / 'versions'}"
    library = compiled(tmp_path / "libstdc++.so.6", FUNCTION, flags)
    module = compiled(tmp_path / "m.so", USES_ANSWER, library, "-Wl,-rpath,$ORIGIN")
    assert "GLIBCXX_3.4.99" in only_finding(packed(tmp_path, {MODULE: module}), "platform-tag").message
    assert rules_broken(packed(tmp_path, {MODULE: module, "demo/libstdc++.so.6": library})) == []


def test_lost_exec_bit_names_the_programs_that_pip_installs_without_it(tmp_path, program, module):
    script, commands = "#!/bin/sh\n", "demo-1.0.data/scripts"
    programs = {
        "demo/sound": (program, 0o100755),
        "demo/lost": (program, 0o100644),
        "demo/untyped": (program, 0o755),
        f"{commands}/sound.sh": (script, 0o100755),
        f"{commands}/lost.sh": (script, 0o100644),
    }
    files = {name: content for name, (content, _) in programs.items()} | {
        MODULE: module.read_bytes(),
        "demo/tool.py": script,
    }
    wheel = packed(tmp_path, files, modes={name: mode for name, (_, mode) in programs.items()})
    install = [
        "install",
        "--no-index",
        "--no-deps",
        "--no-compile",
        "--platform",
        PLATFORM,
        "--python-version",
        "3.13",
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", *install, "--target", tmp_path / "site", wheel],
        check=True,
        capture_output=True,
    )
    lost = [
        name for name in programs if not os.access(tmp_path / "site" / name.replace(commands, "bin"), os.X_OK)
    ]
    assert len(lost) == 3
    assert [(finding.rule, finding.file) for finding in audit_wheel(wheel)] == [
        ("lost-exec-bit", name) for name in lost
    ]


def test_module_changed_after_record_was_written_is_stale(tmp_path, module):
    before = packed(tmp_path, {MODULE: module})
    with zipfile.ZipFile(before) as archive:
        record = archive.read(f"{INFO}/RECORD")
    after = packed(tmp_path, {MODULE: compiled(tmp_path / "m.so", FUNCTION)}, edit_record=lambda _: record)
    assert only_finding(after, "record").file == MODULE


def test_missing_license_warns_and_exits_0(tmp_path, module):
    wheel = packed(tmp_path, {MODULE: module, f"{INFO}/licenses/LICENSE": None})
    assert "warning [missing-license]" in rvwheels("audit", wheel, cwd=tmp_path).out


def test_command_applies_the_recipe_of_the_wheels_version(tmp_path, answer):
    files = {MODULE: compiled(tmp_path / "m.so", USES_ANSWER, answer, "-Wl,-z,execstack")}
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/demo.yaml").write_text(
        "name: demo\nsource: {path: src}\nrepair: {exclude: [libanswer*]}\n"
        'versions: {"1.0": {audit: {allow: {executable-stack: never loaded}}}}\n'
    )
    waived = rvwheels("audit", "--json", packed(tmp_path, files, version="1.0+local"), cwd=tmp_path)
    assert [(found["rule"], found["waived"]) for found in waived.json["findings"]] == [
        ("executable-stack", "never loaded")
    ]
    other = rvwheels("audit", packed(tmp_path, files, version="2.0"), cwd=tmp_path, expect=1)
    assert "2 errors" in other.out
