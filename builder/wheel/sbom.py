"""A wheel's CycloneDX bill of materials. Written directly: every build would pay to import the library."""

import json
import re
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.utils import canonicalize_name

from builder.recipe.model import Download, PinnedRecipe
from builder.record import BundledLibrary, Inputs, Origin
from builder.wheel.licenses.collected import CollectedLicenses
from builder.wheel.reader import WheelName

Json = dict[str, Any]


def sbom_of(wheel: WheelName, recipe: PinnedRecipe, inputs: Inputs, collected: CollectedLicenses) -> bytes:
    canonical = canonicalize_name(wheel.distribution)
    name = recipe.name if canonical == recipe.canonical_name else canonical
    purl = f"pkg:pypi/{canonical}@{quote(wheel.version, safe='')}"
    patches = [
        {"type": "file", "bom-ref": f"patch:{patch.filename}", "name": patch.filename}
        | _hashes(patch.sha256)
        | _properties(("role", "patch"))
        for patch in inputs.patches
    ]
    source = _origin("source", recipe.name, inputs.source) if inputs.source else None
    components = [
        *([source | {"version": recipe.version} | _licenses(recipe.license)] if source else []),
        *(_origin("resource", key, origin) for key, origin in sorted(inputs.resources.items())),
        *(_download(address, pin) for address, pin in sorted(recipe.downloads.items())),
        *patches,
        *(_library(library) | _built_from(library, inputs) for library in collected.bundled),
    ]
    package = (
        {"type": "library", "bom-ref": purl, "name": name, "version": wheel.version, "purl": purl}
        | _licenses(recipe.license)
        | _properties(*(("static-license-file", file) for file in collected.static))
    )
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        # Without our version, so that a later release can reproduce the wheel.
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "rvwheels"}]},
            "component": package,
        },
        "components": components,
        "dependencies": [{"ref": purl, "dependsOn": [component["bom-ref"] for component in components]}],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def _origin(role: str, name: str, origin: Origin) -> Json:
    component: Json = {"type": "library", "bom-ref": f"{role}:{name}", "name": name}
    if origin.commit:
        component["version"] = origin.commit
    # An sdist's address names whichever mirror this machine uses; its hash says which file it is.
    if origin.kind in ("git", "url") and (url := _public(origin.url or "")):
        kind = "vcs" if origin.kind == "git" else "source-distribution"
        component["externalReferences"] = [{"type": kind, "url": url}]
    facts = _properties(("role", role), ("origin", origin.kind), ("commit", origin.commit))
    return component | _debian_source(origin) | _hashes(origin.sha256) | facts


def _debian_source(origin: Origin) -> Json:
    if not origin.debian:
        return {}
    return {"purl": _package_url("deb", *origin.debian.split("=", 1)) + "?arch=source"}


def _download(address: str, pin: Download) -> Json:
    origin = Origin(kind="git" if pin.commit else "url", url=address, sha256=pin.sha256, commit=pin.commit)
    name = _public(address) or "download"
    return _origin("download", name, origin) | {"bom-ref": f"download:{name}@{pin.commit or pin.sha256}"}


def _built_from(library: BundledLibrary, inputs: Inputs) -> Json:
    """For a file of a library recipe: that recipe's source and patches, as its ancestors."""
    for built in inputs.libraries:
        if library.package_type == "recipe" and built.name == library.package:
            source = _origin("source", built.name, built.source)
            del source["bom-ref"]  # several files may share it
            patches = [
                {"type": "file", "name": each.filename} | _hashes(each.sha256) for each in built.patches
            ]
            return _debian_source(built.source) | {"pedigree": {"ancestors": [source, *patches]}}
    return {}


def _public(address: str) -> str | None:
    """The address without its credentials and query, or None for a place on this machine."""
    if short := re.fullmatch(r"(?:[^@/]+@)?([\w.-]+):(?!//)/?(.+)", address):
        address = address if short[1] == "file" else f"ssh://{short[1]}/{short[2]}"
    try:
        url = urlsplit(address)
    except ValueError:
        return None
    if url.scheme == "file" or not url.netloc:
        return None
    path = quote(url.path, safe="/%+~:@,=")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"


def _library(library: BundledLibrary) -> Json:
    component: Json = {
        "type": "library",
        "bom-ref": f"bundled:{library.filename}",
        "name": library.package or library.filename,
    }
    if library.package and library.version:
        component["version"] = library.version
        if library.package_type in ("deb", "rpm"):
            component["purl"] = _package_url(library.package_type, library.package, library.version)
    elif in_name := re.search(r"\.so\.([\d.]+)$", library.filename):
        component["version"] = in_name[1]
    facts = _properties(
        ("role", "bundled"),
        ("filename", library.filename),
        ("source-package", library.source_package),
        # A recipe's holds a hash of rvwheels' own code, which a later release could not reproduce.
        ("source-version", None if library.package_type == "recipe" else library.source_version),
        ("copyleft", str(library.copyleft).lower()),
        *(("license-file", name) for name in library.license_files),
    )
    see_texts = f"See {', '.join(library.license_files)}" if library.license_files else None
    return component | _licenses(library.license or see_texts) | facts


def _package_url(kind: str, package: str, version: str) -> str:
    if kind == "deb":
        return f"pkg:deb/debian/{quote(package)}@{quote(version, safe=':')}"
    epoch, _, rest = version.rpartition(":")
    return f"pkg:rpm/{quote(package)}@{quote(rest)}" + (f"?epoch={epoch}" if epoch else "")


def _licenses(statement: str | None) -> Json:
    if not statement:
        return {}
    try:
        return {"licenses": [{"expression": canonicalize_license_expression(statement)}]}
    except InvalidLicenseExpression:
        return {"licenses": [{"license": {"name": statement}}]}


def _hashes(sha256: str | None) -> Json:
    return {"hashes": [{"alg": "SHA-256", "content": sha256}]} if sha256 else {}


def _properties(*pairs: tuple[str, str | None]) -> Json:
    listed = [{"name": f"rvwheels:{name}", "value": value} for name, value in pairs if value]
    return {"properties": listed} if listed else {}
