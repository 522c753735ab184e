"""Wheels of cross-compiled files, as if built elsewhere. Many faults fit in one, and need no build."""

from dataclasses import dataclass, field
from pathlib import Path

from tests.support.audit_wheels import PLATFORM, compiled, packed

# The stable ABI, spelt out: the host has no Python headers for riscv64.
MODULE = """\
#include <stdlib.h>
#include <sys/mman.h>
void *PyModuleDef_Init(void *), *PyImport_ImportModule(const char *), *PyCapsule_Import(const char *, int);
void *PyErr_NoMemory(void);
static struct {{ long head[5]; const char *name; long rest[7]; }} definition = {{{{1}}, "{name}"}};
void *PyInit_{name}(void) {{ void *module = PyModuleDef_Init(&definition); {on_import} return module; }}
"""


@dataclass(frozen=True)
class CrossWheel:
    """The distribution is demo 1.0, and has the package `demo`."""

    folder: Path
    files: dict = field(default_factory=dict)

    def text(self, name, content):
        self.files[name] = content

    def binary(self, name, source, *flags):
        """A library if the name has `.so`, else a program."""
        self.files[name] = compiled(self.folder / name.replace("/", "-"), source, "-O0", *flags)
        return self.files[name]

    def module(self, name, on_import=""):
        source = MODULE.format(name=name.rpartition(".")[2], on_import=on_import)
        self.binary(f"{name.replace('.', '/')}.abi3.so", source)

    def write(self):
        return packed(self.folder, self.files, tag=f"cp313-abi3-{PLATFORM}")
