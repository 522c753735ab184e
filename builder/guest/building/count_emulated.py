"""Count how long each program runs under QEMU in this container: `count_emulated.py TOTALS.json`.

It lasts as long as its container, and samples: most such programs end too soon to be asked for their time.
"""

from __future__ import annotations

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

INTERVAL = 0.2


def running_under_qemu() -> Iterator[str]:
    """A program's name for each of its threads that is running."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            if "qemu" in (process / "exe").readlink().name:
                name = (process / "comm").read_text(errors="replace").strip()
                for thread in (process / "task").iterdir():
                    if (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R"):
                        yield name


def main(totals: Path) -> None:
    seconds: dict[str, float] = defaultdict(float)
    with suppress(OSError, ValueError):  # `before-all` has left its own
        seconds.update(json.loads(totals.read_bytes()))
    totals.write_text(json.dumps(seconds))
    last, partial = time.monotonic(), totals.with_suffix(".partial")
    while True:
        time.sleep(INTERVAL)
        before, last = last, time.monotonic()
        if not (running := list(running_under_qemu())):
            continue
        for name in running:
            seconds[name] += last - before
        partial.write_text(json.dumps(seconds))
        partial.replace(totals)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
