"""Compile a folder's modules, running none: `bytecode.py FOLDER PREFIX PROCESSES`.

A container will see FOLDER at PREFIX. Unlike compileall, this needs only modules that the interpreter has
loaded at its start, and so starts at once.
"""

from __future__ import annotations

import _frozen_importlib_external as importer
import marshal
import os
import sys


def compile_file(path: str, seen_as: str) -> None:
    with open(path, "rb") as source:  # noqa: PTH123
        status, code = os.fstat(source.fileno()), compile(source.read(), seen_as, "exec", dont_inherit=True)
    header = [0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size]  # PEP 552, with a timestamp
    target = importer.cache_from_source(path)
    os.makedirs(target.rpartition("/")[0], exist_ok=True)  # noqa: PTH103
    with open(target, "wb") as file:  # noqa: PTH123
        file.write(importer.MAGIC_NUMBER + b"".join(word.to_bytes(4, "little") for word in header))
        marshal.dump(code, file)


def main(folder: str, prefix: str, processes: int) -> None:
    paths = [f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names]
    modules = [path for path in paths if path.endswith(".py") and "/tests/" not in path[len(folder) :]]
    for share in range(min(processes, len(modules))):
        if os.fork() == 0:
            for path in modules[share::processes]:
                try:  # noqa: SIM105
                    compile_file(path, prefix + path[len(folder) :])
                except Exception:
                    pass  # some wheels hold templates that are not valid Python
            os._exit(0)
    for _ in range(min(processes, len(modules))):
        os.wait()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
