"""A project that is quick to build, with a source and a resource to plant regressions in."""

import shlex

from tests.support.upstream import TIME, Repository

BUILD = """\
gcc -shared -fPIC -I"$RESOURCES_DIR/lib" -o tiny/libtiny.so tiny.c
python -IS -m zipfile -c "$WHEEL_DIR/tiny-1.0-py3-none-linux_riscv64.whl" tiny tiny-1.0.dist-info
"""
FILES = {
    "tiny.c": '#include "lib.h"\nint answer(void) { return ANSWER; }\n',
    "tiny/__init__.py": "",
    "tiny/state": "sound\n",
    "LICENSE": "Do as you like.\n",
    "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
    "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_riscv64\n",
    "tiny-1.0.dist-info/RECORD": "",
}
INSTALLED = '"$VIRTUAL_ENV"/lib/python*/site-packages/tiny'


class Upstreams:
    """Each commit is a minute later than the one before it, in whichever repository."""

    def __init__(self, yard):
        self.yard, self.time = yard, TIME
        self.source, self.lib = Repository(yard.root / "source"), Repository(yard.root / "lib")
        self.first = self.commit(self.source, FILES)
        self.first_lib = self.commit(self.lib, {"lib.h": "#define ANSWER 42\n"})

    def commit(self, repository, files=None):
        self.time += 60
        return repository.commit(files, time=self.time)

    def pin(self, commit=None, lib=None, **fields):
        usual = {
            "source": {"git": "source"},
            "versions": {"1.0": {"commit": commit or self.first}},
            "resources": {"lib": {"git": "lib", "commit": lib or self.first_lib}},
            "build": {"driver": "script", "kind": "py3-none", "run": BUILD},
            "test": {"imports": ["tiny"], "run": f"grep -x sound {INSTALLED}/state"},
        }
        self.yard.add({}, **usual | fields)


def run_printed(yard, command, **options):
    program, *arguments = shlex.split(command)
    assert program == "rvwheels"
    return yard.run(*arguments, **options)
