"""A project of perf-analyzer's shape."""

import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.analyzer import PROJECT, add_analyzer
from tests.support.projects import log_of, members, record_of


@pytest.fixture
def recipe(yard, monkeypatch):
    return add_analyzer(yard, monkeypatch)


def without(recipe, word):
    recipe.write_text("".join(line for line in recipe.read_text().splitlines(True) if word not in line))


def test_it_is_built_once_licensed_and_tested_on_both_pythons(yard, recipe):
    yard.run("lint")
    jobs = yard.build("analyzer").json["jobs"]
    (wheel,) = yard.wheels
    assert wheel.name.startswith("analyzer-1.0-py3-none-manylinux")
    assert [(job["python"], job["wheels"]) for job in jobs] == [
        ("cp313", [str(wheel)]),
        ("cp314", [str(wheel)]),
    ]
    assert log_of(jobs[0]).count("unit tests passed") == 1
    record, files = record_of(wheel), members(wheel)
    assert [test["python"] for test in record["tested"]] == ["cp313", "cp314"]
    with zipfile.ZipFile(wheel) as archive:
        assert archive.getinfo("analyzer/bin/analyzer").external_attr >> 16 == 0o100755

    licences = {name.partition("/licenses/")[2]: text for name, text in files.items() if "/licenses/" in name}
    assert licences["LICENSE.digits"] == (PROJECT / "resource/COPYING").read_bytes()
    (crypto,) = [library for library in record["bundled"] if library["filename"].startswith("libcrypto")]
    assert crypto["package"] == "libssl3t64"
    assert any(b"Apache License" in text for text in licences.values())
    sbom = json.dumps([json.loads(text) for name, text in files.items() if "/sboms/" in name])
    for named in (
        crypto["version"],
        "0001-hexadecimal.patch",
        record["inputs"]["resources"]["digits"]["commit"],
    ):
        assert named in sbom
    subprocess.run([sys.executable, "-m", "twine", "check", "--strict", wheel], check=True)


def test_without_its_ldflags_it_fails_the_audit(yard, recipe):
    without(recipe, "LDFLAGS")
    outcome = yard.build("analyzer", "--python", "cp313", expect=1)
    assert "low-load-address: analyzer/bin/analyzer" in outcome.err
    assert not yard.wheels


def test_without_its_policy_line_cmake_4_refuses_it_and_the_line_is_suggested(yard, recipe):
    without(recipe, "CMAKE_POLICY")
    outcome = yard.build("analyzer", expect=1)
    assert "failed in step before-all" in outcome.err
    assert 'CMAKE_POLICY_VERSION_MINIMUM: "3.5"' in outcome.err


def test_without_the_line_that_hands_the_tag_on_it_stops_as_soon_as_the_wrong_grpc_is_there(yard, recipe):
    without(recipe, "sed -i")
    (job,) = yard.build("analyzer", "--python", "cp313", expect=1).json["jobs"]
    assert "error: the gRPC that was fetched is not 1.54.3" in log_of(job)
