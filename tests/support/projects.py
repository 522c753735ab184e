"""Tiny real projects, and a workspace that builds them."""

import json
import os
import subprocess
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
import yaml

from tests.support.cli import COMMAND, rvwheels
from tests.support.upstream import write_files

SHARED_PARTS = ("apt", "downloads", "environments", "images", "pythons", "twins")

PYPROJECT = """\
[build-system]
requires = {requires}
build-backend = "setuptools.build_meta"

[project]
name = "{name}"
version = "1.0"
dependencies = {dependencies}
"""

SETUP = """\
from setuptools import Extension, setup

setup(py_modules=[], ext_modules=[Extension("{name}", {sources}, {extension})], {setup})
"""

MODULE = """\
#include <Python.h>
{top}
static PyObject *answer(PyObject *self, PyObject *unused) {{ return PyLong_FromLong({answer}); }}
static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS, NULL}}, {{NULL, NULL, 0, NULL}}}};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}", NULL, 0, methods}};
PyMODINIT_FUNC PyInit_{name}(void) {{ {on_import} return PyModuleDef_Init(&module); }}
"""


def warm_cache(folder):
    """A cache without results or compiled objects, that shares downloads and tools with the user's."""
    folder.mkdir(parents=True, exist_ok=True)
    for part in SHARED_PARTS:
        shared = platformdirs.user_cache_path("rvwheels") / part
        shared.mkdir(parents=True, exist_ok=True)
        (folder / part).symlink_to(shared)
    return folder


def extension_project(
    name="tiny",
    *,
    answer="42",
    top="",
    on_import="",
    language="c",
    more_sources=None,
    extension="",
    setup="",
    requires=(),
    dependencies=(),
):
    """The files of a setuptools project with one module, whose `answer()` returns that C expression."""
    sources = {f"{name}.{language}": MODULE.format(name=name, answer=answer, top=top, on_import=on_import)}
    sources |= more_sources or {}
    lists = {
        "requires": json.dumps(["setuptools", *requires]),
        "dependencies": json.dumps(list(dependencies)),
    }
    return sources | {
        "pyproject.toml": PYPROJECT.format(name=name, **lists),
        "setup.py": SETUP.format(name=name, sources=list(sources), extension=extension, setup=setup),
        "LICENSE": "Do as you like.\n",
    }


def library_project(name, value="1", top=""):
    """The code of a library whose one function, named like it, returns that C expression."""
    return {
        f"{name}.h": f"int {name}(void);\n",
        f"{name}.c": f"{top}\nint {name}(void) {{ return {value}; }}\n",
    }


def by_hand(name, *linked):
    """The `build` of a recipe that installs `library_project` as a shared library."""
    flags = " ".join(f"-l{other}" for other in linked)
    script = f"install -Dm644 {name}.h -t $PREFIX/include; mkdir -p $PREFIX/lib\n"
    return {"run": script + f"cc $CFLAGS -shared -o $PREFIX/lib/lib{name}.so {name}.c {flags}"}


def calling(library, name="tiny", **more):
    """The files of a project whose `answer()` is the value of a `library_project`."""
    linking = f"libraries=['{library}']"
    return extension_project(
        name, top=f"#include <{library}.h>", answer=f"{library}()", extension=linking, **more
    )


def answering(value, name="tiny"):
    """The `test` of a recipe."""
    return {"run": f"python -c 'import {name}; assert {name}.answer() == {value}, {name}.answer()'"}


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def record_of(wheel):
    return json.loads(Path(f"{wheel}.record.json").read_text())


def log_of(job):
    return Path(job["log"]).read_text(errors="replace")


@dataclass(frozen=True)
class Yard:
    """A workspace. Its recipes use the built-in image and cp313 unless they say otherwise."""

    root: Path
    started: list = field(default_factory=list)

    def add(self, files=None, name="tiny", **fields):
        """Write a project under src/ and its recipe. `system_packages=` becomes `system-packages`."""
        write_files(self.root / "src" / name, extension_project(name) if files is None else files)
        recipe = {"name": name, "license": "MIT", "image": "debian", "pythons": ["cp313"]}
        recipe |= {"source": {"path": f"src/{name}"}, "versions": {"1.0": {}}}
        recipe |= {key.replace("_", "-"): value for key, value in fields.items()}
        write_files(self.root / "recipes", {f"{name}.yaml": yaml.safe_dump(recipe, sort_keys=False)})

    def add_library(self, name, files, **fields):
        """Write a library under src/ and its recipe."""
        write_files(self.root / "src" / name, {"COPYING": f"The licence of {name}.\n"} | files)
        recipe = {"name": name, "license": "MIT", "source": {"path": f"src/{name}"}, "versions": {"2.0": {}}}
        recipe |= {key.replace("_", "-"): value for key, value in fields.items()}
        write_files(self.root / "recipes/libraries", {f"{name}.yaml": yaml.safe_dump(recipe)})

    def run(self, *arguments, **options):
        return rvwheels(*arguments, cwd=self.root, **options)

    def build(self, *arguments, **options):
        return self.run("build", *(arguments or ["tiny"]), "--json", **options)

    def start(self, *arguments, env=None, **options):
        """Start a command without waiting for it."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [*COMMAND, *arguments], cwd=self.root, env=os.environ | (env or {}), **streams | options
        )
        self.started.append(process)
        return process

    def close(self):
        """End what a failed test has left running, which would fail later tests too."""
        for process in self.started:
            if process.poll() is None:
                process.terminate()
                process.communicate()

    @property
    def wheels(self):
        return sorted((self.root / "wheelhouse").glob("*.whl"))
