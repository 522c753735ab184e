"""Really compiled riscv64 code, packed into wheels for the audit."""

import base64
import hashlib
import struct
import subprocess
import zipfile
from pathlib import Path

from builder.wheel.audit import audit_wheel

PLATFORM = "manylinux_2_39_riscv64"
MODULE = "demo/_speed.cpython-313-riscv64-linux-gnu.so"
INFO = "demo-1.0.dist-info"
MAIN = "int main(void) { return 0; }"
FUNCTION = "int answer(void) { return 42; }"


def tool(name, *arguments):
    done = subprocess.run([f"riscv64-linux-gnu-{name}", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compiled(output, source, *flags, language="c"):
    """A shared object for a name with `.so`, an object for `.o`, and otherwise a program."""
    kind = ["-shared", "-fPIC"] if ".so" in output.name else ["-c"] if output.suffix == ".o" else []
    file = output.with_name(f"{output.name}.source")
    file.write_text(source + "\n")
    tool("gcc", "-O2", *kind, "-o", output, "-x", language, file, "-x", "none", *flags)
    return output


def stripped(path, how):
    """`symbols` strips as usual, `attributes` removes Tag_RISCV_arch too, `sections` their headers too."""
    if how != "nothing":
        tool("strip", *([] if how == "symbols" else ["-R", ".riscv.attributes"]), path)
    if how == "sections":
        data = bytearray(path.read_bytes())
        struct.pack_into("<Q", data, 40, 0)
        struct.pack_into("<HH", data, 60, 0, 0)
        path.write_bytes(data)
    return path


def packed(
    folder,
    files=None,
    *,
    tag=f"cp313-cp313-{PLATFORM}",
    modes=None,
    edit_record=str,
    version="1.0",
    project="demo",
):
    """A sound wheel around `files`: paths, bytes or text by name, and None to leave a file out."""
    info = f"{project}-{version}.dist-info"
    given = {
        f"{project}/__init__.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.4\nName: {project}\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        f"{info}/licenses/LICENSE": "Do as you like.\n",
    } | (files or {})
    content = {name: _bytes(data) for name, data in given.items() if data is not None}
    rows = [f"{name},{hashed(data)},{len(data)}\n" for name, data in content.items()]
    if (record := edit_record("".join(rows) + f"{info}/RECORD,,\n")) is not None:
        content[f"{info}/RECORD"] = _bytes(record)
    path = folder / f"{project}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            entry = zipfile.ZipInfo(name)
            mode = given[name].stat().st_mode if isinstance(given.get(name), Path) else 0o100644
            entry.external_attr = (modes or {}).get(name, mode) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, 1)
    return path


def hashed(data, algorithm="sha256"):
    return (
        f"{algorithm}={base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest()).decode().rstrip('=')}"
    )


def _bytes(data):
    return data.read_bytes() if isinstance(data, Path) else data.encode() if isinstance(data, str) else data


def rules_broken(wheel, **recipe):
    return sorted({finding.rule for finding in audit_wheel(wheel, **recipe)})


def only_finding(wheel, rule, **recipe):
    (finding,) = audit_wheel(wheel, **recipe)
    assert finding.rule == rule, finding
    return finding
