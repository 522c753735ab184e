"""This repository's own recipes, on the real sdists."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.projects import members, record_of

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def yard(yard):
    shutil.copytree(REPOSITORY / "recipes", yard.root / "recipes")
    return yard


def test_kiwisolver_builds_for_the_default_pythons(yard):
    yard.build("kiwisolver", "--image", "debian", "--yes", "--tests=smoke")
    tags = [wheel.name.split("-", 2)[2] for wheel in yard.wheels]
    assert tags == [f"{python}-{python}-manylinux_2_39_riscv64.whl" for python in ("cp313", "cp314", "cp315")]


def test_markupsafe_is_the_same_when_all_is_emulated(yard):
    yard.build("MarkupSafe", "--image", "debian", "--python", "cp313")
    (verdict,) = yard.run("verify", "markupsafe", "--accel", "off", "--json").json["wheels"]
    assert (verdict["status"], verdict["rebuilt_sha256"]) == ("identical", verdict["sha256"])


def test_cffi_bundles_libffi_with_its_licence(yard):
    yard.build("cffi", "--image", "debian", "--python", "cp313")
    (wheel,) = yard.wheels
    (library,) = record_of(wheel)["bundled"]
    files = members(wheel)
    assert library["package"] == "libffi8" and f"cffi.libs/{library['filename']}" in files
    assert any(b"Anthony Green" in text for name, text in files.items() if "/licenses/" in name)


def test_bcrypt_gets_rust_and_its_crates_unasked_and_one_wheel_serves_both_pythons(yard):
    yard.build("bcrypt", "--image", "debian", "--python=cp313,cp314")
    (wheel,) = yard.wheels
    record = record_of(wheel)
    assert "-abi3-" in wheel.name and not record["differences"]
    assert [each["python"] for each in record["tested"]] == ["cp313", "cp314"]
    assert any("/licenses/crates/blowfish-" in name for name in members(wheel))


def test_installed_from_a_wheel_it_builds_in_an_empty_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", REPOSITORY], check=True
    )
    venv.create(tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *(tmp_path / "dist").iterdir()], check=True)
    (tmp_path / "empty").mkdir()
    command = [tmp_path / "venv/bin/rvwheels", "build", "markupsafe", "--image", "debian"]
    subprocess.run(command, cwd=tmp_path / "empty", check=True)
    assert len(list(tmp_path.glob("empty/wheelhouse/markupsafe-*.whl"))) == 3
