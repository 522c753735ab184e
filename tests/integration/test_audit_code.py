"""The rules that read machine code, on what the cross compiler and assembler really emit."""

import random
import re
import subprocess

import pytest

from builder.wheel.audit.instructions import BASELINE, CHUNK, decode, extension_of
from tests.support.audit_wheels import MODULE, compiled, only_finding, packed, rules_broken, stripped, tool

STRIPPING = pytest.mark.parametrize("how", ["nothing", "symbols", "attributes", "sections"])
INDEXING = "long pick(long *row, long i, long a, long b) { return row[i] + (a & ~b); }"


def module_wheel(folder, source, *flags, how="nothing", language="c"):
    return packed(
        folder, {MODULE: stripped(compiled(folder / "m.so", source, *flags, language=language), how)}
    )


def function(body, name="work"):
    return f".text\n.globl {name}\n.type {name},@function\n{name}:\n{body}\n.size {name},.-{name}\n"


def reading(instruction):
    return f"""
        __attribute__((noinline)) static long ticks(void) {{
            long t; __asm__ volatile("{instruction}" : "=r"(t)); return t;
        }}
        long elapsed(long since) {{ return ticks() - since; }}"""


@STRIPPING
@pytest.mark.parametrize("counter", ["rdcycle", "rdinstret"])
def test_privileged_counter_is_found_however_the_file_is_stripped(tmp_path, counter, how):
    finding = only_finding(module_wheel(tmp_path, reading(f"{counter} %0"), how=how), "privileged-counter")
    assert (finding.severity, finding.file) == ("error", MODULE)
    assert f"{counter} {'in ticks' if how == 'nothing' else 'at file offset 0x'}" in finding.message


def test_rdtime_is_sound(tmp_path):
    assert rules_broken(module_wheel(tmp_path, reading("rdtime %0"))) == []


@STRIPPING
@pytest.mark.parametrize(
    "body",
    [
        "nop\ncsrrci t6, cycle, 0\nret",
        "addi a0, a0, 1\n.word 0xc0002573\nret",
        "beqz a0, 1f\nli a0, 1\nj 2f\n1: rdcycle a0\n2: ret",
        "j 2f\n1: rdcycle a1\n2: bltu a1, a0, 1b\nret",
        "jr a0\nli a0, 1\nj 2f\nrdcycle a0\n2: ret",
        "ret\n.half 0xffff\n" + function("rdcycle a0\nret", "work_after_data"),
    ],
    ids=["another spelling", "as a word", "else branch", "loop body", "switch case", "after odd data"],
)
def test_counter_is_found_wherever_execution_can_reach_it(tmp_path, body, how):
    wheel = module_wheel(tmp_path, function(body), how=how, language="assembler")
    assert "rdcycle in work" in only_finding(wheel, "privileged-counter").message


@STRIPPING
@pytest.mark.parametrize(
    "source",
    [
        function("ret") + ".section .rodata\n.word 0xc0002573, 0xc0202573, 7",
        function("ret") + ".word 0xc0002573\n" + function("ret", "next"),
        function("ret") + ".word 1, 0xc0002573, 0xc0202573, 2\n" + function("ret", "next"),
        function("lw a0, 1f\nret\n1: .word 0xc0002573"),
        function("j 1f\n.word 0xc0002573\n1: ret"),
        function("tail 2f\n2: jal 1f\nret") + ".word 0xc0002573\n1: li a0, 1\nret",
        function("lui a0, 0x25730\n.insn 2, 0xc000\nret"),
    ],
    ids=["rodata", "between functions", "table", "literal", "jumped over", "before a local", "two halves"],
)
def test_data_that_looks_like_a_counter_is_sound(tmp_path, source, how):
    wheel = module_wheel(tmp_path, source, how=how, language="assembler")
    assert b"\x73\x25\x00\xc0" in (tmp_path / "m.so").read_bytes()
    assert rules_broken(wheel) == []


@STRIPPING
def test_c_table_placed_in_text_is_sound(tmp_path, how):
    source = """
        __attribute__((section(".text#"))) static const unsigned table[] = {0xc0002573, 0xc0202573};
        static unsigned get(int i) { return table[i]; }
        void *methods[] = {get};"""
    assert rules_broken(module_wheel(tmp_path, source, "-fno-toplevel-reorder", how=how)) == []


def test_counter_in_a_static_archive_names_member_and_function(tmp_path):
    member = compiled(tmp_path / "unscaled_cycle_clock.o", reading("rdcycle %0"), "-ffunction-sections")
    tool("ar", "rcs", tmp_path / "libclock.a", member)
    finding = only_finding(
        packed(tmp_path, {"demo/libclock.a": tmp_path / "libclock.a"}), "privileged-counter"
    )
    assert "in ticks of unscaled_cycle_clock.o" in finding.message


def test_instructions_across_the_edge_of_a_chunk_are_found(tmp_path):
    for instruction, rule in (("rdcycle a0", "privileged-counter"), (".insn 0x20b56533", "isa-baseline")):
        source = function(f".fill {CHUNK // 2 - 2}, 2, 1\nnop\n{instruction}\nret")
        member = compiled(tmp_path / "long.o", source, language="assembler")
        assert rules_broken(packed(tmp_path, {"demo/long.o": member})) == [rule]


@STRIPPING
def test_extensions_are_named_however_the_file_is_stripped(tmp_path, how):
    finding = only_finding(module_wheel(tmp_path, INDEXING, "-march=rv64gc_zba_zbb", how=how), "isa-baseline")
    assert finding.severity == "error"
    assert re.findall(r"\bZ\w+", finding.message) == ["Zba", "Zbb"]


@STRIPPING
def test_rv64gc_is_sound(tmp_path, how):
    assert rules_broken(module_wheel(tmp_path, INDEXING, "-march=rv64gc", how=how)) == []


def test_flagged_program_is_the_one_that_traps_on_an_rv64gc_cpu(tmp_path):
    source = "long row[4]; int main(int count, char **names) { return row[count]; }"
    for march, sound in (("rv64gc", True), ("rv64gc_zba", False)):
        program = stripped(compiled(tmp_path / "p", source, "-static", f"-march={march}"), "attributes")
        ran = subprocess.run(
            ["qemu-riscv64-static", "-cpu", "sifive-u54", program], capture_output=True, cwd=tmp_path
        )
        assert (ran.returncode == 0) == sound
        assert rules_broken(packed(tmp_path, {"demo/p": program})) == ([] if sound else ["isa-baseline"])


@pytest.mark.parametrize("how", ["nothing", "symbols"])
@pytest.mark.parametrize(
    ("body", "name"),
    [
        (".word 0x0d0572d7", "V (undeclared, in work)"),
        (".insn r 0x0b, 1, 0, a0, a0, a1", "a vendor extension (undeclared, in work)"),
    ],
)
def test_hand_encoded_extension_is_found_though_undeclared(tmp_path, body, name, how):
    wheel = module_wheel(tmp_path, function(f"{body}\nret"), how=how, language="assembler")
    assert name in only_finding(wheel, "isa-baseline").message


@pytest.mark.parametrize(("march", "name"), [("rv64gcv", "V"), ("rv64gc_xtheadba", "Xtheadba")])
def test_declared_extension_is_named_once(tmp_path, march, name):
    wheel = module_wheel(tmp_path, function("ret"), f"-Wa,-march={march}", language="assembler")
    assert f"is built with {name}, beyond" in only_finding(wheel, "isa-baseline").message


@STRIPPING
def test_random_table_in_text_is_no_extension(tmp_path, how):
    table = ".byte " + ",".join(map(str, random.Random(1).randbytes(20_000)))
    source = function("ret") + table + "\n" + function("ret", "next")
    assert rules_broken(module_wheel(tmp_path, source, how=how, language="assembler")) == []


MNEMONICS = {
    "V": "vsetvli a0,a1,e8; vadd.vv v1,v2,v3; vle8.v v1,(a0); vse16.v v1,(a0); vle64.v v1,(a0)",
    "Zba": "sh1add R; sh2add R; sh3add R; sh1add.uw R; sh3add.uw R; add.uw R; slli.uw a0,a1,40",
    "Zbb": "andn R; orn R; xnor R; min R; maxu R; rol R; rorw R; clz U; ctzw U; cpop U; sext.b U; sext.h U;"
    "zext.h U; rori a0,a1,40; roriw a0,a1,3; orc.b U; rev8 U",
    "Zbs": "bclr R; bext R; binv R; bset R; bclri a0,a1,40; bexti a0,a1,1; binvi a0,a1,63; bseti a0,a1,2",
    "Zbc": "clmul R; clmulh R; clmulr R",
    "Zbkb": "pack R; packh R; packw R; brev8 U",
    "Zbkx": "xperm4 R; xperm8 R",
    "Zkne": "aes64es R; aes64esm R; aes64ks2 R; aes64ks1i a0,a1,10",
    "Zknd": "aes64ds R; aes64dsm R; aes64im U",
    "Zknh": "sha256sum0 U; sha512sig1 U",
    "Zksh": "sm3p0 U; sm3p1 U",
    "Zksed": "sm4ed R,3; sm4ks R,0",
    "Zicbom": "cbo.clean (a0); cbo.flush (a0); cbo.inval (a0)",
    "Zicboz": "cbo.zero (a0)",
    "Zawrs": "wrs.nto; wrs.sto",
    "Zfh": "flh fa0,(a0); fadd.h fa0,fa1,fa2; fcvt.s.h fa0,fa1; fmadd.h fa0,fa1,fa2,fa3",
}


@pytest.mark.parametrize("extension", MNEMONICS)
def test_encodings_agree_with_the_assembler(tmp_path, extension):
    source = re.sub(r"\bU\b", "a0,a1", re.sub(r"\bR\b", "a0,a1,a2", MNEMONICS[extension]))
    compiled(tmp_path / "x.o", source, f"-Wa,-march=rv64g_{extension.lower()}", language="assembler")
    words = re.findall(r":\t([0-9a-f]{8}) ", tool("objdump", "-d", tmp_path / "x.o"))
    assert [extension_of(int(word, 16)) for word in words] == [extension] * len(source.split(";"))


@pytest.mark.parametrize("library", ["libm.so.6", "libatomic.so.1"])
def test_decoding_agrees_with_the_disassembler(tmp_path, library):
    path = tool("gcc", f"-print-file-name={library}").strip()
    listing = tool("objdump", "-dz", "-j", ".text", path)
    rows = re.findall(r"^ +([0-9a-f]+):\t([0-9a-f]+) +\t(\S+)\t?(.*)", listing, re.M)
    tool("objcopy", "-O", "binary", "-j", ".text", path, tmp_path / "text")
    decoded = list(decode((tmp_path / "text").read_bytes(), int(rows[0][0], 16), aligned=True))
    assert [found.at for found in decoded] == [int(row[0], 16) for row in rows]
    for found, (_, word, name, operands) in zip(decoded, rows, strict=True):
        assert found.size == 2 or extension_of(int(word, 16)) == BASELINE, name
        target = re.search(r"([0-9a-f]+) <", operands) if re.fullmatch(r"b\w+|j|jal", name) else None
        assert found.target == (int(target[1], 16) if target else None), name
