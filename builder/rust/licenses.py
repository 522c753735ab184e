"""The licences of the crates in a wheel, as the compiler's wrapper kept them."""

from collections.abc import Callable
from dataclasses import replace

from builder.containers.job_folder import JOB, JobFolder
from builder.errors import FailedError
from builder.record import BundledLibrary
from builder.rust.toolchains import LINKED
from builder.wheel.licenses.collected import CollectedLicenses, in_utf8, is_license_path
from builder.wheel.licenses.terms import read_terms

_LINKED = LINKED.removeprefix(f"{JOB}/")
_TEXT = "text-"


def with_crates(
    collected: CollectedLicenses, folder: JobFolder, tell: Callable[[str], None]
) -> CollectedLicenses:
    """`collected` plus each crate that was compiled for riscv64, and Rust's standard library."""
    crates, texts = [], dict(collected.texts)
    for entry in folder.names(_LINKED):
        facts = folder.read(f"{_LINKED}/{entry}/facts").decode(errors="replace").split("\0")
        files = {
            f"crates/{entry}/{name.removeprefix(_TEXT).lstrip('.-')}": f"{_LINKED}/{entry}/{name}"
            for name in folder.names(f"{_LINKED}/{entry}")
            if name.startswith(_TEXT)
        }
        if len(facts) != 4 or not all(map(is_license_path, files)):
            raise FailedError(f"the licences of crate {entry!r} cannot be read")
        name, version, stated, _ = facts
        if entry == "std":
            name, version = "rust-std", version.removeprefix("rustc ").partition(" ")[0]
        texts |= {path: in_utf8(folder.read(kept)) for path, kept in files.items()}
        # Older crates write MIT/Apache-2.0 for a choice.
        terms = read_terms(stated.replace("/", " OR "))
        if not files:
            tell(f"warning: crate {name} {version} holds no licence text; add one with licenses.files")
        if terms.copyleft:
            tell(f"warning: crate {name} {version} is under {stated}, and its source is not collected")
        crates.append(
            BundledLibrary(
                filename=f"{name}-{version}.crate",
                package=name,
                version=version,
                license=stated.replace("/", " OR ") or None,
                license_files=tuple(files),
                copyleft=terms.copyleft,
            )
        )
    return replace(collected, bundled=(*collected.bundled, *crates), texts=texts)
