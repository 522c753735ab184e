"""Wheels that their projects publish for riscv64 run on boards, so an error on one is false."""

import pytest

from builder.sources.download import download
from builder.sources.index.settings import configured_indexes
from builder.wheel.audit import audit_wheel

RELEASES = {
    "cmake": "4.5.1",
    "kiwisolver": "1.5.1",
    "markupsafe": "3.0.4",
    "maturin": "1.16.0",
    "msgpack": "1.2.4",
    "ninja": "1.13.2",
    "patchelf": "0.19.3.0",
    "tornado": "6.6.2",
    "uv": "0.13.15",
}


@pytest.mark.parametrize(("name", "version"), RELEASES.items())
def test_published_wheel_has_no_error(tmp_path, name, version):
    file = next(
        file
        for file in configured_indexes().files(name)
        if str(file.version) == version and "manylinux" in file.filename and "riscv64" in file.filename
    )
    findings = audit_wheel(download(tmp_path, file.url, file.sha256), name=name, version=version)
    # CMake links OpenSSL, whose hand-encoded vector and crypto code is chosen at run time.
    # kiwisolver ships its extension as -g left it.
    warnings = {"cmake": {"isa-baseline"}, "kiwisolver": {"debug-sections"}}
    assert {finding.rule for finding in findings} == warnings.get(name, set())
