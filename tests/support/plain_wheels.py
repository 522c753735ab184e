"""Small wheels to edit, and a check that an edited one is still sound."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from installer.sources import WheelFile

import builder.guest
from builder.recipe.model import PinnedRecipe
from builder.record import Inputs
from builder.wheel.finish import finish_wheel
from builder.wheel.licenses.collected import CollectedLicenses, read_collected

INFO = "demo-1.0.dist-info"
METADATA = (
    "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\nDescription-Content-Type: text/plain\n{}\nA demo.\n"
)
RECIPE = PinnedRecipe(name="demo", version="1.0", license="MIT")
GUEST_SCRIPT = Path(builder.guest.__file__).parent / "repair/licenses.py"


def plain_wheel(folder, files=None, tag="cp313-cp313-manylinux_2_31_riscv64", fields="", executable=()):
    purelib = str(tag.endswith("-any")).lower()
    content = {
        "demo/__init__.py": "",
        f"{INFO}/METADATA": METADATA.format(fields),
        f"{INFO}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {purelib}\nTag: {tag}\n\n",
    } | (files or {})
    content[f"{INFO}/RECORD"] = "".join(f"{name},,\n" for name in (*content, f"{INFO}/RECORD"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"demo-1.0-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            if data is not None:
                entry = zipfile.ZipInfo(name, (2024, 5, 6, 7, 8, 10))
                entry.external_attr = (0o100700 if name in executable else 0o100600) << 16
                archive.writestr(entry, data)
    return path


def finish(wheel, collected=None, recipe=RECIPE, **inputs):
    return finish_wheel(
        wheel,
        wheel.parent / "out",
        recipe=recipe,
        inputs=Inputs(**inputs),
        collected=collected or CollectedLicenses(),
    )


def verified_files(wheel):
    """Every file's content, after an installer has checked it against RECORD."""
    with WheelFile.open(wheel) as source:
        source.validate_record()
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def run_guest(folder, env=None, **request):
    (folder / "request.json").write_text(json.dumps(request, default=str))
    command = [sys.executable, "-I", "-S", GUEST_SCRIPT, "request.json", "collected"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


def collect(folder, env=None, **request):
    done = run_guest(folder, env, **request)
    assert done.returncode == 0, done.stderr
    return read_collected(lambda path: (folder / "collected" / path).read_bytes())
