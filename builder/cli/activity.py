"""What a running step is doing, as far as its output tells."""

import re
import time
from dataclasses import dataclass, field

_LONGEST_LINE = 1 << 16
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_SOURCE = rb"[^\s'\"]+\.(?:c|cc|cpp|cxx|c\+\+|C|S|s|f|F|f90|F90|pyx)"
# Ninja and Meson say how many files there are; CMake's makefiles and cargo only name each.
_ANNOUNCED = re.compile(
    rb"\s*(?:\[(?P<number>\d{1,9})/(?P<total>\d{1,9})\]|\[ *\d+%\]) (?:Compiling|Building|Cythonizing) "
    rb"(?:\S+ (?:object|source) )?(?P<file>\S+?)(?:\.o)?(?: .*)?"
    rb"|\s*Compiling (?P<crate>[\w-]+ v\d\S*)(?: .*)?"
    rb"|\s*(?:CC|CXX) +(?P<object>\S+\.l?o)"
)
_COMPILER = re.compile(rb"\s*(?:libtool: compile: +|\S*ccache )?\S*(?:cc|\+\+|clang|gfortran)(?:-[\d.]+)? ")
_SOURCE_ARGUMENT = re.compile(rb" (" + _SOURCE + rb")(?= |$)")
_CLUES = (b" -c ", b"Compiling ", b"Building ", b"Cythonizing ", b"CC ", b"CXX ")


@dataclass
class Activity:
    step: str
    started: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)
    """When it last printed anything."""
    files: int = 0
    total: int | None = None
    file: str = ""
    _unfinished: bytes = b""

    def take(self, chunk: bytes) -> bytes:
        """Take in a piece of the output, and return the lines that it completes."""
        self.heard = time.monotonic()
        text = self._unfinished + chunk
        end = len(text) if len(self._unfinished) > _LONGEST_LINE else max(map(text.rfind, b"\r\n")) + 1
        lines, self._unfinished = _COLOUR.sub(b"", text[:end]), text[end:]
        if any(clue in lines for clue in _CLUES):
            for line in lines.splitlines():
                self._read(line.rstrip())
        return lines

    def _read(self, line: bytes) -> None:
        if found := _ANNOUNCED.fullmatch(line):
            file = found["file"] or found["crate"] or found["object"]
        elif b" -c " in line and _COMPILER.match(line) and (source := _SOURCE_ARGUMENT.search(line)):
            file = source[1]
        else:
            return
        name = file.decode(errors="replace").rpartition("/")[2]
        if found and found["total"]:
            self.files, self.total = int(found["number"]), int(found["total"])
        elif found or name != self.file:  # a verbose makefile announces a file, and then shows its command
            self.files, self.total = self.files + 1, None
        self.file = name
