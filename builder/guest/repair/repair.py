"""Run auditwheel's repair and note which file each bundled library came from.

`repair.py TOOLS_DIR BUNDLED.json ARGUMENTS…`, where the arguments are auditwheel's. The sonames in
$BUNDLE_ANYWAY are bundled although the policy allows them.

auditwheel has no Python interface, and its command can do none of the things below, so some of its
names are replaced. pyproject.toml bounds it to the releases that this was tested with. A library that
went unnoted would ship without its licence, so a replacement that does not take fails the repair.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn


def refuse(problem: str) -> NoReturn:
    sys.exit(
        f"rvwheels: error: auditwheel {problem}, so it is not a release that rvwheels can repair with; "
        "install rvwheels again to get one"
    )


def replace(module: str, name: str, replacement: object) -> Any:
    """Returns the function that was there."""
    try:
        holder = importlib.import_module(f"auditwheel.{module}")
        original = getattr(holder, name)
    except (ImportError, AttributeError) as error:
        refuse(f"has no {module}.{name} ({error})")
    setattr(holder, name, replacement)
    return original


def disallow(sonames: list[str], narrowed: Path) -> None:
    """It has `--exclude`, and nothing for the opposite."""
    files: dict[Any, Path] = {}
    files.update(replace("policy", "_POLICY_JSON_MAP", files))
    glibc = importlib.import_module("auditwheel.libc").Libc.GLIBC
    policies = json.loads(files[glibc].read_text())
    for policy in policies:
        policy["lib_whitelist"] = [name for name in policy["lib_whitelist"] if name not in sonames]
    narrowed.write_text(json.dumps(policies))
    files[glibc] = narrowed


def main(tools: str, report: str, *arguments: str) -> int:
    sys.path.insert(0, tools)
    copies: list[tuple[str, str]] = []
    not_called = {"create_sbom_for_wheel", "get_wheel_libc"}

    def copylib(source: Path, *rest: Any, **options: Any) -> Any:
        """Only here are a copy's new name and its source known together.

        The SBOM omits libraries that no package owns, and `show --json` knows no new names or `--exclude`.
        """
        soname, path = copy_library(source, *rest, **options)
        copies.append((Path(path).name, str(source)))
        return soname, path

    def create_sbom_for_wheel(sbom_filepaths: list[Path], **_: Any) -> None:
        """Its SBOM is replaced later, and making it would start the emulated package manager."""
        not_called.discard("create_sbom_for_wheel")
        # A wheel may need no library, so only auditwheel's own list shows that copylib was bypassed.
        if missed := set(map(str, sbom_filepaths)) - {source for _, source in copies}:
            refuse(f"bundled {', '.join(sorted(missed))} without calling copylib")

    def get_wheel_libc(_filename: str) -> Any:
        """It guesses the C library from what a module needs, and a small abi3 module may need none.

        `--plat manylinux_…` would name the library, but also fix the tag that `auto` is there to find.
        """
        not_called.discard("get_wheel_libc")
        return importlib.import_module("auditwheel.libc").Libc.GLIBC

    copy_library = replace("repair", "copylib", copylib)
    replace("repair", "create_sbom_for_wheel", create_sbom_for_wheel)
    replace("main_repair", "get_wheel_libc", get_wheel_libc)
    disallow(os.environ.get("BUNDLE_ANYWAY", "").split(), Path(report).absolute().with_name("policy.json"))
    sys.argv = ["auditwheel", *arguments]
    code = importlib.import_module("auditwheel.main").main()
    if not code and not_called:
        refuse(f"did not call {' or '.join(sorted(not_called))}")
    Path(report).write_text(json.dumps(dict(copies)))
    return int(code or 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
