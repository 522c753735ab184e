"""Time Rust packages against a cross build by maturin: `nox -s bench -- rust`. It needs micromamba.

Both sides have upstream's build of one release, with toolchain and crates downloaded, and nothing
compiled beforehand.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import PYTHON, Case, Timing, profile_of, timed

from builder.rust.toolchains import TRIPLE
from tests.support.rustup_server import RELEASE, rustup_server, true_toolchain

PACKAGES = ("rpds-py", "jiter")


def cross_build(case: Case) -> float:
    job = case.source()
    source, uv = job.shared / "src", [sys.executable, "-m", "uv"]
    env = {
        "PATH": f"{true_toolchain()}/toolchain/bin:{os.environ['PATH']}",
        f"CARGO_TARGET_{TRIPLE.upper().replace('-', '_')}_LINKER": "riscv64-linux-gnu-gcc",
    }
    timed([*uv, "pip", "install", "--target", job.private, "maturin"], job.root)
    timed(["cargo", "fetch"], source, env)
    build = ["build", "--release", f"--target={TRIPLE}", "--interpreter=python3.13", "--auditwheel=skip"]
    return timed([job.private / "bin/maturin", *build], source, env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=f"of {', '.join(PACKAGES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--debian", action="store_true", help="also time Debian's Rust")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch, rustup_server() as url:
        os.environ["RUSTUP_DIST_SERVER"] = url
        for name in arguments.packages or PACKAGES:
            theirs = Timing.of(partial(cross_build, Case.of(name, Path(scratch))), arguments.repeats)
            for rust in (RELEASE, "system") if arguments.debian else (RELEASE,):
                case = Case.of(name, Path(scratch), build={"rust": rust})
                build = partial(case.rvwheels, f"--python={PYTHON}", keeps_requirements=True)
                ours = Timing.of(build, arguments.repeats)
                ratio = ours.median / theirs.median
                print(f"| {name} {case.recipe.version}, Rust {rust} | {ours} | {theirs} | {ratio:.2f} |")
                print(f"    {profile_of(case.folder)}", flush=True)


if __name__ == "__main__":
    main()
