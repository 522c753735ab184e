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
EXECUTE = """\
void *PyImport_ImportModule(const char *);
int PyModule_AddIntConstant(void *, const char *, long);
int execute(void *module) {{
    return PyImport_ImportModule("{other}") ? PyModule_AddIntConstant(module, "late", 1) : -1;
}}
static struct {{ long kind; void *value; }} slots[2] = {{{{2, execute}}}};
"""

# What a module does on import to die on a board. User-mode QEMU lets all but Zbb through.
RDCYCLE = 'long cycles; __asm__ volatile("rdcycle %0" : "=r"(cycles));'
ZBB = '__asm__ volatile(".option push; .option arch, +zbb; clz t0, t0; .option pop" ::: "t0");'
RESERVE = (
    "if (mmap(0, {}UL << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)"
    " return PyErr_NoMemory();"
)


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

    def module(self, name, on_import="", top=""):
        source = top + MODULE.format(name=name.rpartition(".")[2], on_import=on_import)
        self.binary(f"{name.replace('.', '/')}.abi3.so", source)

    def cycle(self, name, wanted):
        """A module that defines `late` after it has imported a Python module, which asks it for `wanted`."""
        self.module(name, "definition.rest[3] = (long)slots;", EXECUTE.format(other=f"{name}_front"))
        self.text(f"{name.replace('.', '/')}_front.py", f"from {name} import {wanted}")

    def write(self, python="cp313"):
        modes = {name: 0o100755 for name in self.files if ".data/scripts/" in name}
        return packed(self.folder, self.files, tag=f"{python}-abi3-{PLATFORM}", modes=modes)
