import shutil
from pathlib import Path

import pytest

from tests.support.cli import rvwheels
from tests.support.engines import derived_image
from tests.support.projects import extension_project, members, record_of
from tests.support.stand_in import OTHER_LAYOUT, stage_testings_gcc

FLAGS = Path(__file__).parent / "projects/flags"


def test_twin_and_emulated_tools_give_the_same_bytes_and_both_see_riscv64():
    twin, emulated = (
        rvwheels("run", "--image=debian", f"--accel={accel}", "--", "bash", "compile.sh", cwd=FLAGS).out
        for accel in ("auto", "off")
    )
    assert twin.splitlines() == emulated.splitlines()
    assert twin.count(" out/") == 23
    assert (
        "machine: riscv64 riscv64 riscv64 FALSE riscv64-unknown-linux-gnu riscv64-unknown-linux-gnu" in twin
    )


def test_the_twin_of_pkgconf_gives_the_images_answers(tmp_path):
    script = """
        head -c 2 /usr/bin/pkgconf; echo
        pkg-config --variable=pc_path pkg-config
        pkg-config --cflags --libs --static zlib expat
        pkg-config --list-all | sort
        PKG_CONFIG_LIBDIR=/none pkg-config --exists zlib || echo hidden
    """
    twin, emulated = (
        rvwheels("run", "--image=debian", f"--accel={accel}", "--", "sh", "-c", script, cwd=tmp_path).out
        for accel in ("auto", "off")
    )
    assert twin.splitlines() == ["#!", *emulated.splitlines()[1:]]
    assert "-lexpat" in twin and twin.endswith("hidden\n")


@pytest.mark.parametrize(("flag", "emulated"), [("-O2", False), ("-fsanitize=undefined", True)])
def test_flags_known_to_differ_use_the_emulated_compiler(flag, emulated, tmp_path):
    # The compiler waits for its input, and meanwhile /proc shows what runs it.
    script = f"(sleep 3; cat /proc/[0-9]*/cmdline >seen) | gcc {flag} -xc -c - -o /dev/null"
    rvwheels("run", "--image=debian", "--", "bash", "-c", script, cwd=tmp_path)
    seen = (tmp_path / "seen").read_bytes()
    assert (b"twin/original/cc1" in seen, b"twin/cc1" in seen) == (emulated, not emulated)


def test_a_twin_that_fails_its_check_is_not_used(debian_image, tmp_path):
    tampering = """
        cd /usr/libexec/gcc/riscv64-linux-gnu/14
        mv cc1 cc1.real
        printf '#!/bin/sh\\nexec %s/cc1.real "$@" -fno-omit-frame-pointer\\n' "$PWD" >cc1
        chmod +x cc1
    """
    with derived_image(debian_image["reference"], tampering) as image:
        outcome = rvwheels("run", "--image", image, "--json", "--", "true", cwd=tmp_path)
    assert outcome.json["acceleration"] == "emulated"
    assert "the twin failed its check: it differs from the emulated result in c.o" in outcome.err


def test_with_no_flag_the_nearest_twin_serves_another_gcc_release_in_another_layout(yard, debian_image):
    release = stage_testings_gcc(yard.root / "stage")
    top = "#include <array>\n#include <cstdarg>"
    files = extension_project(language="cpp", top=top, answer="(std::array<int, 1>{42}[0])")
    yard.add(files, test={"run": "python -c 'import tiny; assert tiny.answer() == 42'"})
    with derived_image(debian_image["reference"], OTHER_LAYOUT, yard.root / "stage") as image:
        shutil.rmtree(yard.root / "stage")
        assert "has no exact twin" in yard.run("run", "--image", image, "--accel=exact", "--", "true").err
        yard.build("tiny", "--image", image, "--debug-info")
        yard.add(extension_project(top="#error broken"))
        assert "try --accel exact" in yard.build("tiny", "--image", image, expect=1).err
    (wheel,) = yard.wheels
    acceleration = record_of(wheel)["acceleration"]
    assert (acceleration["used"], acceleration["gcc"]) == ("compatible", release)
    assert "bytes may differ" in acceleration["note"]
    assert any(f"GNU C++17 {release}".encode() in content for content in members(wheel).values())
