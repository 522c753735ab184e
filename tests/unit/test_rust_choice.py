"""Which Rust a project gets, from what its files say."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from builder.errors import FailedError
from builder.rust.choice import RustVersion, candidates
from builder.rust.project import ToolchainFile
from tests.support.rust import cargo_project, manifest

OLD, NEW = PACKAGED = [Version("1.85.0"), Version("1.96.1")]
RELEASES = st.builds(
    lambda minor, patch: Version(f"1.{minor}.{patch}"), st.integers(80, 99), st.integers(0, 1)
)


@pytest.mark.parametrize(
    ("asked", "file", "least", "is_promised", "expected"),
    [
        (None, ToolchainFile(), "1.75", True, [OLD]),
        (None, ToolchainFile(), "1.75", False, [NEW]),
        (None, ToolchainFile(), "1.88", True, [NEW]),
        (None, ToolchainFile(), "1.97", True, ["1.97"]),
        (None, ToolchainFile("1.85"), "0", False, [OLD]),
        (None, ToolchainFile("1.90.0"), "0", False, ["1.90.0", NEW]),
        (None, ToolchainFile("1.70"), "1.88", True, [NEW]),
        (None, ToolchainFile("stable"), "1.75", True, [NEW]),
        (None, ToolchainFile("stable", ("rust-src",)), "0", True, ["stable", NEW]),
        (None, ToolchainFile("nightly-2026-01-01"), "0", True, ["nightly-2026-01-01"]),
        ("system", ToolchainFile(), "1.97", True, []),
        ("beta", ToolchainFile(), "0", True, ["beta"]),
    ],
)
def test_the_compiler_follows_the_recipe_then_the_toolchain_file_then_the_crates(
    asked, file, least, is_promised, expected
):
    assert candidates(asked, file, Version(least), PACKAGED, is_promised=is_promised) == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.none() | RELEASES.map(str), RELEASES, st.lists(RELEASES, max_size=3), st.booleans())
def test_a_compiler_that_is_too_old_is_never_tried(channel, least, packaged, is_promised):
    found = candidates(None, ToolchainFile(channel), least, packaged, is_promised=is_promised)
    assert found
    for each in found:
        # To rustup, 1.90 is the newest 1.90.x.
        assert (*Version(str(each)).release, 99)[:3] >= least.release


def test_rust_version_is_inherited_from_the_workspace(tmp_path):
    files = {
        "pyproject.toml": '[tool.maturin]\nmanifest-path = "python/Cargo.toml"',
        "Cargo.toml": '[workspace]\npackage.rust-version = "1.91"',
        "python/Cargo.toml": manifest("tiny", "rust-version.workspace = true"),
    }
    project = cargo_project(tmp_path, files)
    assert RustVersion.of(project.crates) == RustVersion(Version("1.91"), "tiny 1.0.0")
    assert project.states_rust_version
    assert project.unlocked == [tmp_path / "python/Cargo.toml"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("rust-toolchain", "\ufeffnightly\r\n", ToolchainFile("nightly")),
        (
            "rust-toolchain.toml",
            '[toolchain]\r\nchannel = "1.90"\r\ncomponents = ["rust-src"]\r\n',
            ToolchainFile("1.90", ("rust-src",)),
        ),
    ],
)
def test_both_forms_of_the_toolchain_file_are_read(tmp_path, name, text, expected):
    assert cargo_project(tmp_path, {name: text}).toolchain_file == expected


@pytest.mark.parametrize("text", ["[toolchain", "toolchain = 1", "[toolchain]\nchannel = 1.90"])
def test_a_broken_toolchain_file_is_named(tmp_path, text):
    with pytest.raises(FailedError, match=r"rust-toolchain\.toml cannot be read"):
        _ = cargo_project(tmp_path, {"rust-toolchain.toml": text}).toolchain_file
