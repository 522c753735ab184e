import shutil
from pathlib import Path

import pytest

from builder.sources.debian import DebianArchive, unpack
from tests.support.cli import rvwheels
from tests.support.engines import derived_image
from tests.support.projects import extension_project, members, record_of

FLAGS = Path(__file__).parent / "projects/flags"

# Debian testing's GCC 14 under /opt, no package database, and the libraries in /usr/lib64.
OTHER_DISTRIBUTION = """
mkdir /opt/gcc /usr/lib64
cp -a /stage/usr/bin /stage/usr/lib /stage/usr/libexec /stage/usr/include /opt/gcc
for name in gcc cc riscv64-linux-gnu-gcc; do ln -sf /opt/gcc/bin/riscv64-linux-gnu-gcc-14 /usr/bin/$name; done
for name in g++ c++ riscv64-linux-gnu-g++; do ln -sf /opt/gcc/bin/riscv64-linux-gnu-g++-14 /usr/bin/$name; done
ln -s /usr/lib64 /opt/gcc/lib/riscv64-linux-gnu
rm -r /usr/lib/gcc /usr/libexec/gcc /usr/include/c++ /usr/include/riscv64-linux-gnu/c++
rm -r /usr/bin/dpkg* /var/lib/dpkg
echo /usr/lib64 >/etc/ld.so.conf.d/00-lib64.conf
python3.13 -c '
import os
os.rename("/usr/lib64", "/usr/empty")
import shutil
shutil.copytree("/usr/lib/riscv64-linux-gnu", "/usr/lib64", symlinks=True)
shutil.rmtree("/usr/lib/riscv64-linux-gnu")
os.symlink("../lib64", "/usr/lib/riscv64-linux-gnu")'
ldconfig
"""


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


def test_compatible_twin_serves_another_gcc_release_in_another_layout(yard, debian_image, private_cache):
    compilers = [f"{name}-14-riscv64-linux-gnu" for name in ("cpp", "gcc", "g++")]
    debs = DebianArchive(private_cache, "testing", "riscv64").alone(
        [*compilers, "libgcc-14-dev", "libstdc++-14-dev"]
    )
    unpack(debs, yard.root / "stage")
    top = "#include <array>\n#include <cstdarg>"
    files = extension_project(language="cpp", top=top, answer="(std::array<int, 1>{42}[0])")
    yard.add(files, test={"run": "python -c 'import tiny; assert tiny.answer() == 42'"})
    with derived_image(debian_image["reference"], OTHER_DISTRIBUTION, yard.root / "stage") as image:
        shutil.rmtree(yard.root / "stage")
        assert "has no exact twin" in yard.run("run", "--image", image, "--", "true").err
        yard.build("tiny", "--image", image, "--accel", "compatible")
    (wheel,) = yard.wheels
    acceleration = record_of(wheel)["acceleration"]
    assert acceleration["used"] == "compatible"
    assert "the bytes differ" in acceleration["note"] and "14.2" not in acceleration["note"]
    assert any(b"GNU C++17 14.2.0" in content for content in members(wheel).values())
