"""Print, as JSON, all that the host needs to know about an image. Arguments: files whose real path is wanted.

It creates folders, so its container is thrown away.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

COMPILERS = ["cc", "gcc", "c++", "g++", "gfortran", "riscv64-linux-gnu-gcc", "riscv64-linux-gnu-g++"]
NUMBERED_CLANG = re.compile(r"clang(\+\+)?-\d+")
PER_CONTAINER = ("G_SLICE", "HOSTNAME", "PWD", "SHLVL", "TERM", "_", "container")
ASK_PYTHON = """
import _frozen_importlib_external as importer, os, sys
print("cp3%d%s" % (sys.version_info[1], sys.abiflags), sys.version.split()[0].rstrip("+"),
      os.path.realpath(sys.executable), importer.MAGIC_NUMBER.hex(), os.path.dirname(os.__file__),
      ",".join(importer.EXTENSION_SUFFIXES))
"""


def output(*command: str) -> str:
    try:
        done = subprocess.run(
            command, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
    except OSError:
        return ""
    return done.stdout.decode(errors="replace").strip() if done.returncode == 0 else ""


def pythons() -> dict[str, dict[str, str]]:
    found = {}
    for prefix in sorted(Path("/opt/python").glob("cp3*-cp3*")):
        answer = output(str(prefix / "bin/python"), "-IS", "-c", ASK_PYTHON).split()
        if len(answer) == 6 and prefix.name.endswith("-" + answer[0]):
            found[answer[0]] = {"version": answer[1], "executable": answer[2], "magic": answer[3]}
            found[answer[0]]["suffixes"] = answer[5]
            if not any(Path(answer[4], "__pycache__").glob("argparse.*.pyc")):
                found[answer[0]]["uncompiled"] = os.path.realpath(answer[4])
    return found


def packages() -> dict[str, str]:
    if shutil.which("dpkg-query"):
        listing = output("dpkg-query", "-W", "-f", "${Package} ${Version}\\n")
    else:
        listing = output("rpm", "-qa", "--qf", "%{NAME} %{VERSION}-%{RELEASE}\\n")
    return {words[0]: words[1] for words in map(str.split, listing.splitlines()) if len(words) == 2}


def search_list(language: str, *flags: str) -> tuple[list[str], list[str]]:
    """The compiler's own include folders: those that exist, in order, and those that do not."""
    text = output("gcc", "-E", "-v", "-x", language, "-", "-o", os.devnull, *flags)
    listed = text.partition("<...> search starts here:")[2].partition("End of search list")[0].split()
    return listed, re.findall(r'ignoring nonexistent directory "(.*)"', text)


def include_folders() -> list[dict[str, object]]:
    # A script may fill /usr/local later, and only a folder that exists shows its place in the order.
    for missing in search_list("c")[1]:
        if missing.startswith("/usr/local/"):
            Path(missing).mkdir(parents=True, exist_ok=True)
    for_c = search_list("c")[0]
    under_sysroot = search_list("c++", "-isysroot", "/sysroot")[1]
    return [
        {"path": path, "cxx_only": path not in for_c, "under_sysroot": "/sysroot" + path in under_sysroot}
        for path in search_list("c++")[0] or for_c
    ]


def real_path(name: str) -> str | None:
    """`gcc:cc1` is a program that the compiler driver runs."""
    path = shutil.which(output("gcc", "-print-prog-name=" + name[4:])) if name.startswith("gcc:") else name
    return os.path.realpath(path) if path and Path(path).is_file() else None


def wheel_program(name: str) -> dict[str, str] | None:
    """What is on PATH may be only a launcher, in the `bin` of the environment that the wheel went into."""
    prefix = Path(os.path.realpath(shutil.which(name) or "/")).parent.parent
    for record in prefix.glob(f"lib/python*/site-packages/{name}-*.dist-info/RECORD"):
        for line in record.read_text().splitlines():
            file = record.parents[1] / line.partition(",")[0]
            if file.name == name and file.is_file() and file.read_bytes()[:4] == b"\x7fELF":
                return {"version": record.parent.stem.partition("-")[2], "path": os.path.realpath(file)}
    return None


def compilers() -> dict[str, str | None]:
    numbered = [file.name for file in Path("/usr/bin").glob("clang*-[0-9]*")]
    names = [*COMPILERS, "clang", "clang++", *sorted(filter(NUMBERED_CLANG.fullmatch, numbered))]
    return {name: shutil.which(name) for name in names if shutil.which(name)}


def clang() -> dict[str, object] | None:
    """The one on PATH, or else the newest."""
    names = [name for name in compilers() if name.startswith("clang") and "++" not in name]
    if not names:
        return None
    program = os.path.realpath(shutil.which("clang" if "clang" in names else names[-1]) or "")
    said = output(program, "--version")
    found = re.search(r"clang version (\d+\.\d+\.\d+).*\nTarget: (\S+)", said)
    if not found:
        return None
    configuration = re.search(r"^Configuration file: (.*)/", said, re.MULTILINE)
    lld = output(program, "-print-prog-name=ld.lld")
    return {
        "path": program,
        "version": found[1],
        "target": found[2],
        "resources": output(program, "-print-resource-dir"),
        "configuration": configuration[1] if configuration else None,
        "lld": real_path(lld) if lld.startswith("/") else None,
    }


def has_plain_perl() -> bool:
    """Debian's Perl, with no compiled modules but its own."""
    added = [*Path("/usr/lib").glob("*/perl5/*/auto/*"), *Path("/usr/local/lib").glob("*/perl/*/auto/*")]
    return not added and any(Path("/usr/lib").glob("*/perl/*/Config.pm"))


def meanwhile(question: Callable[[], object]) -> Callable[[], object]:
    """Answer in a process of its own: under QEMU, a program with threads can hang when it starts another."""
    reading, writing = os.pipe()
    if not os.fork():
        with os.fdopen(writing, "w") as answer:
            json.dump(question(), answer)
        sys.exit()
    os.close(writing)
    return lambda: json.load(os.fdopen(reading))


def main() -> None:
    managers = {"apt": "dpkg", "dnf": "dnf"}
    wheels = [name[6:] for name in sys.argv[1:] if name.startswith("wheel:")]
    includes, interpreters, installed = map(meanwhile, (include_folders, pythons, packages))
    files = {name: path for name in sys.argv[1:] if (path := real_path(name))}
    facts = {
        "machine": os.uname().machine,
        "glibc": (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[-1],
        "env": {name: value for name, value in os.environ.items() if name not in PER_CONTAINER},
        "pythons": interpreters(),
        "package_manager": next((name for name, program in managers.items() if shutil.which(program)), None),
        "packages": installed(),
        "gcc": output("gcc", "-dumpfullversion") or None,
        "compilers": compilers(),
        "drivers": {name: real_path(path) for name in ("gcc", "g++") if (path := shutil.which(name))},
        "clang": clang(),
        "has_plain_perl": has_plain_perl(),
        "ninja": shutil.which("ninja"),
        "includes": includes(),
        "files": files,
        "sizes": {path: Path(path).stat().st_size for path in files.values()},
        "wheel_programs": {name: found for name in wheels if (found := wheel_program(name))},
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
