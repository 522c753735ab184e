"""`rvwheels compare`, on wheels with really compiled code."""

import re

import pytest

from builder.recipe.model import Audit
from builder.sources.index.settings import configured_indexes
from builder.sources.index.upstream import release_of
from builder.wheel.comparison import compare, lack_of, outline_of
from builder.wheel.upstream_rules import upstream_findings
from tests.support.audit_wheels import MAIN, compiled, packed, tool
from tests.support.cli import rvwheels
from tests.support.upstream import FolderIndex

X86 = "cp313-cp313-manylinux_2_28_x86_64"
METADATA = "demo-1.0.dist-info/METADATA"
HEAD = "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n"


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """Only names and links are compared, so riscv64 code can stand in upstream's wheel too."""
    folder = tmp_path_factory.mktemp("code")

    def library(name, *needs):
        """Each has a function of its own name, which calls those of the libraries that it needs."""
        own, *called = (re.match("[a-z]+", each)[0] for each in (name, *(need.name for need in needs)))
        source = "".join(f"int {each}_call(void);" for each in called)
        source += f"int {own}_call(void) {{ return 1 {''.join(f'+ {each}_call()' for each in called)}; }}"
        return compiled(folder / name, source, f"-Wl,-soname,{name}", *needs)

    tiff = library("libtiff-0a1b2c3d.so.6.1", library("libjbig-11223344.so.0"))
    return {
        "plain": library("plain.so"),
        "tiff": tiff,
        "with tiff": library("a.so", tiff),
        "with png16": library("b.so", library("libpng16-0a1b2c3d.so.16")),
        "with png": library("c.so", library("libpng-99887766.so.18")),
        "with debian's blas": library("d.so", library("libopenblasp-r0-0a1b2c3d.3.29.so")),
        "with scipy's blas": library("e.so", library("libscipy_openblas64_-99887766.so")),
        "program": compiled(folder / "tool", MAIN),
    }


def differences(folder, ours, theirs, tag=X86):
    found = compare(outline_of(packed(folder, ours)), outline_of(packed(folder, theirs, tag=tag)))
    return {each.kind: each.names or each.message for each in found}


def test_architecture_x86_modules_and_spelling_are_no_difference(tmp_path, code):
    ours = {"demo/_m.cpython-313-riscv64-linux-gnu.so": code["with png"], "demo/riscv64/data": "", "more": ""}
    theirs = {"demo/_m.cpython-312-x86_64-linux-gnu.so": code["with png16"], "demo/x86_64/data": ""}
    theirs |= {"demo/_raw_aesni.abi3.so": code["plain"], "demo/_avx2.so": code["plain"], "demo/_m.c": ""}
    ours["demo/_blas.so"], theirs["demo/_blas.so"] = code["with debian's blas"], code["with scipy's blas"]
    theirs |= {"demo.libs/libpng16-0a1b2c3d.so.16": code["plain"]}
    ours[METADATA] = HEAD + "Requires-Dist: Zope.Interface (>=5) ; extra == 'a'\n"
    theirs[METADATA] = HEAD + 'Requires-Dist: zope-interface>=5; extra == "a"\n'
    assert differences(tmp_path, ours, theirs) == {}


def test_everything_that_is_lacking_is_named(tmp_path, code):
    ours = {"demo/_m.so": code["plain"], "demo/large": "0" * (3 << 20)}
    theirs = {
        "demo/_m.abi3.so": code["with tiff"],
        "demo/_messages.abi3.so": code["plain"],
        "demo/bin/tool": code["program"],
        "demo/fonts/a.ttf": "",
        "demo.libs/libtiff-0a1b2c3d.so.6.1": code["tiff"],
        "demo.libs/libjbig-11223344.so.0": code["plain"],
        "demo-1.0.dist-info/licenses/NOTICE": "",
        "demo-1.0.dist-info/entry_points.txt": "[console_scripts]\nrun = demo:main\n",
        METADATA: HEAD + "Requires-Dist: six\n",
    }
    found = differences(tmp_path, ours, theirs, "cp311-abi3-manylinux_2_28_x86_64")
    assert "3.2 MB" in found.pop("size")
    assert found == {
        "module": ("demo/_messages.so",),
        "program": ("demo/bin/tool", "scripts/run"),
        "data": ("demo/fonts/a.ttf",),
        "library": ("tiff",),
        "license": ("NOTICE",),
        "requirement": ("six",),
        "tag": "is tagged cp313-cp313, and upstream's cp311-abi3",
    }


def test_stray_files_of_upstreams_checkout_are_no_feature(tmp_path):
    strays = ("docs/conf.py", "notes/a/b.py", "stubs/x/__init__.pyi", "setup.py", "demo/tests/test_a.py")
    strays += ("build/lib/demo/__init__.py", "demo-1.0.data/data/man/man1/demo.1")
    features = ("demo/db/a.db", "helper.py", "demo-1.0.data/data/share/demo/kernel.json")
    found = differences(tmp_path, {}, dict.fromkeys((*strays, *features, "demo/_m.pyi"), ""))
    assert found == {
        "data": ("data/share/demo/kernel.json", "demo/db/a.db", "helper.py"),
        "stubs": ("demo/_m.pyi",),
    }


MESSAGES = "".join(f'case {n}: return "the codec has met its fault number {n}";' for n in range(9))
CODEC = f"const char *decode(int n) {{ switch (n) {{ {MESSAGES} }} return 0; }}"
HEIF = "const char *decode(int); const char *heif_open(int n) { return decode(n); }"
USER = "const char *heif_open(int); const char *ask(int n) { return heif_open(n); }"
WITHOUT_CODEC = "const char *heif_open(int n) { return 0; }"


@pytest.mark.parametrize(
    ("our_library", "flags", "upstreams", "lacking"),
    [
        (WITHOUT_CODEC, [], "built", ("codec",)),
        (WITHOUT_CODEC, [], "left to the system", ("codec",)),
        (WITHOUT_CODEC, [], "a distribution's", None),
        (WITHOUT_CODEC, [], "linked in vain", None),
        (CODEC + HEIF, [], "built", None),
        ("static " + CODEC + HEIF.partition(";")[2], ["-s"], "built", None),
    ],
)
def test_a_library_is_lacking_only_if_upstream_uses_it_and_its_code_is_not_there(
    tmp_path, our_library, flags, upstreams, lacking
):
    def library(name, source, *more):
        return compiled(tmp_path / name, source, f"-Wl,-soname,{name},--no-as-needed", *more)

    def around(heif):
        return {"demo/_m.so": library(f"{heif.name}.user.so", USER, heif), f"demo.libs/{heif.name}": heif}

    codec = library("libcodec-0a1b2c3d.so.1", CODEC)
    heif = library("libheif-0a1b2c3d.so.1", WITHOUT_CODEC if upstreams == "linked in vain" else HEIF, codec)
    if upstreams == "a distribution's":
        tool("objcopy", f"--add-gnu-debuglink={codec}", heif)
    theirs = around(heif) | ({} if upstreams == "left to the system" else {f"demo.libs/{codec.name}": codec})
    ours = around(library("libheif-99887766.so.1", our_library, *flags))
    assert differences(tmp_path, ours, theirs).get("library") == lacking


def test_a_waiver_for_some_names_leaves_the_others_errors():
    audit = Audit(allow={"upstream-library": {"libcuda*": "no board has it"}})
    findings = upstream_findings("a.whl", [lack_of("library", ["cudart", "tiff"])], audit)
    assert [(each.message.split()[-1], each.is_fatal) for each in findings] == [
        ("libcudart", False),
        ("libtiff", True),
    ]


def test_command_finds_upstreams_wheel_and_exits_as_audit_does(tmp_path, code):
    index, files = FolderIndex(tmp_path / "index"), {"demo/_m.so": code["plain"]}
    ours, env = packed(tmp_path, files), {"PIP_INDEX_URL": index.url}
    assert "--to" in rvwheels("compare", ours, env=env, expect=2).err
    theirs = packed(tmp_path, files | {"demo/_more.so": code["plain"]}, tag=X86)
    index.add("demo", theirs.name, theirs.read_bytes())
    (finding,) = rvwheels("compare", ours, "--json", env=env, expect=1).json["findings"]
    assert (finding["rule"], finding["severity"], finding["wheel"]) == ("upstream-module", "error", ours.name)
    arm = packed(tmp_path, files, tag=X86.replace("x86_64", "aarch64"))
    index.add("demo", arm.name, arm.read_bytes())
    assert rvwheels("compare", ours, "--json", env=env).json["findings"] == []
    (tmp_path / "cut.whl").write_bytes(ours.read_bytes()[:99])
    outcome = rvwheels("compare", tmp_path / "cut.whl", theirs, "--to", ours, expect=2)
    assert "cut.whl" in outcome.err
    assert f"{theirs.name}: ok" in outcome.out


@pytest.mark.parametrize(
    ("python", "chosen"), [("cp310", "cp310-cp310"), ("cp313", "cp311-abi3"), ("cp315t", "cp314-cp314t")]
)
def test_upstreams_wheel_is_the_one_that_the_python_would_get(tmp_path, monkeypatch, python, chosen):
    index = FolderIndex(tmp_path)
    for tags in ("cp310-cp310", "cp38-abi3", "cp311-abi3", "cp314-cp314t", "pp311-pypy311_pp73"):
        for platform in ("manylinux2014_aarch64", "musllinux_1_2_x86_64", "manylinux2014_x86_64"):
            index.add("demo", f"demo-1.0-{tags}-{platform}.whl")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    found = release_of(configured_indexes(), "demo", "1.0").wheel_for(python)
    assert found.filename == f"demo-1.0-{chosen}-manylinux2014_x86_64.whl"
