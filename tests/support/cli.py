"""Running rvwheels as a user does: as a process."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

COMMAND = [sys.executable, "-m", "builder"]


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


def rvwheels(*arguments, cwd=None, env=None, expect=0):
    """Run the command, and check its exit code (unless `expect` is None) and that it did not crash."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {key: str(value) for key, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    outcome = Outcome(done.returncode, done.stdout, done.stderr)
    assert "error: internal error" not in outcome.err, outcome.text
    assert expect is None or outcome.code == expect, outcome.text
    return outcome
