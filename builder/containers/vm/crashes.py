"""Putting into words what the guest's kernel saw of a crash."""

import re
import signal

from builder.wheel.audit.instructions import BASELINE, extension_of

_REPORT = re.compile(r"(\d{1,2})\|([^|]*)\|([0-9a-f]{8})?\|(-?\d{1,20})\|(.*)")
_TRAPS = (signal.SIGILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGTRAP)
_SYSTEM_OPCODE = 0x73
_COUNTERS = {0xC00: "rdcycle", 0xC02: "rdinstret"}


def describe_crash(report: str) -> str | None:
    """`report` is a line that guest/vm/crash.sh wrote."""
    found = _REPORT.fullmatch(report)
    if found is None or int(found[1]) not in set(signal.Signals):
        return None
    number, program, word, offset, file = signal.Signals(int(found[1])), *found.groups()[1:]
    text = f"{program} died of {number.name} ({signal.strsignal(number)})"
    if number not in _TRAPS:
        return text
    if file:
        text += f" in {file.rpartition('/site-packages/')[2]} at offset {int(offset):#x}"
    elif word:
        text += f" at {int(offset):#x}, in code of no file"
    else:
        text += ", with no code at its program counter"
    return f"{text}: {_instruction(int(word, 16))}" if word and number == signal.SIGILL else text


def _instruction(word: int) -> str:
    if word & 3 != 3:
        return f"the compressed instruction {word & 0xFFFF:#06x}"
    if word & 0x7F == _SYSTEM_OPCODE and word >> 20 in _COUNTERS:
        return f"the instruction {word:#010x} is {_COUNTERS[word >> 20]}, which Linux closes to programs"
    extension = extension_of(word)
    if extension in (None, BASELINE):
        return f"the instruction {word:#010x}"
    return f"the instruction {word:#010x} is from {extension}, which rv64gc lacks"
