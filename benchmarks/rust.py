"""Time Rust packages against emulation and the host's own maturin: `nox -s bench -- rust`.

The host needs a cargo. Toolchains and crates are downloaded for all; nothing is compiled beforehand.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from builds import PYTHON, REPOSITORY, Case, prepare, step_times, timed

from builder.workspace import open_workspace

IMPORTS = {"rpds-py": "rpds", "jiter": "jiter"}


def with_the_hosts_maturin(case: Case, python: str) -> float:
    job = case.source("host")
    uv, source, interpreter = [sys.executable, "-m", "uv"], job.shared / "src", job.private / "bin/python"
    timed([*uv, "venv", "--python", python, job.private], job.root)
    timed([*uv, "pip", "install", "--python", interpreter, "maturin"], job.root)
    timed(["cargo", "fetch"], source)
    return timed([job.private / "bin/maturin", "build", "--release", "--interpreter", interpreter], source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=f"of {', '.join(IMPORTS)}")
    parser.add_argument("--host-python", default="3.13", help="for the host's own build, as uv names it")
    parser.add_argument("--no-emulated", action="store_true", help="leave out the longest measure")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name in arguments.packages or IMPORTS:
            case = prepare(name, IMPORTS[name], open_workspace(REPOSITORY), Path(folder, name))
            ours = case.rvwheels("cold") - (fetching := step_times(case, "cold")["rust"])
            host = with_the_hosts_maturin(case, arguments.host_python)
            print(f"{name} {case.recipe.version}: {ours:.1f} s, after {fetching:.1f} s for Rust and crates")
            print(f"  {step_times(case, 'cold')}")
            print(f"  host {host:.1f} s; ours is {ours / host:.2f} times that")
            second = case.rvwheels("cold", "--python=cp314")
            print(f"  a second Python adds {second:.1f} s, {second / ours:.2f} of the first", flush=True)
            if not arguments.no_emulated:
                emulated = case.rvwheels("emulated", f"--python={PYTHON}", "--accel=off")
                emulated -= step_times(case, "emulated")["rust"]
                print(f"  emulated {emulated:.0f} s, {emulated / ours:.1f} times ours", flush=True)


if __name__ == "__main__":
    main()
