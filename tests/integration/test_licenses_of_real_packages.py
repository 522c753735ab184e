import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from packaging.metadata import Metadata

from builder.sources.copyleft import collect_copyleft_sources
from builder.sources.debian import DebianArchive, unpack
from builder.wheel.writer import retag
from tests.support.plain_wheels import INFO, collect, finish, plain_wheel, run_guest, verified_files

LIB = "usr/lib/riscv64-linux-gnu"
DEBIAN = {
    "libffi8": "libffi.so.8",
    "libyaml-0-2": "libyaml-0.so.2",
    "libgomp1": "libgomp.so.1",
    "libgfortran5": "libgfortran.so.5",
    "libgmp10": "libgmp.so.10",
    "libreadline8t64": "libreadline.so.8",
    "libzstd1": "libzstd.so.1",
    "libkeyutils1": "libkeyutils.so.1",
}
SPEC = """\
Name: {name}
Epoch: {epoch}
Version: 1.2
Release: 3.el10
Summary: s
License: {license}
BuildArch: noarch
%description
%package libs
Summary: s
%description libs
%install
mkdir -p %{{buildroot}}/usr/lib64 %{{buildroot}}/opt/{name}
echo code > %{{buildroot}}/usr/lib64/lib{name}.so.1.2
ln -s lib{name}.so.1.2 %{{buildroot}}/usr/lib64/lib{name}.so.1
echo terms of {name} > %{{buildroot}}/opt/{name}/TERMS
%files
{main}
%files libs
/usr/lib64/*
{libs}
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("debian-cache")


@pytest.fixture(scope="module")
def debian_root(tmp_path_factory, cache):
    """Real riscv64 packages, with the database that dpkg itself writes when it unpacks them."""
    root = tmp_path_factory.mktemp("debian-root")
    archive = DebianArchive(cache, "trixie", "riscv64")
    debs = archive.alone([*DEBIAN, "gcc-14-base", "base-files"])
    unpack([deb for deb in debs if deb.name.startswith("base-files")], root)
    for deb in debs:
        if not deb.name.startswith("base-files"):
            # Without their scripts, which are for riscv64.
            tree = tmp_path_factory.mktemp("deb")
            run("dpkg-deb", "--raw-extract", deb, tree / "files")
            for script in (tree / "files/DEBIAN").glob("p[ro][es]*"):
                script.unlink()
            run("dpkg-deb", "-Znone", "--root-owner-group", "--build", tree / "files", tree / "plain.deb")
            force = "--force-architecture,depends,not-root,bad-path"
            run("dpkg", f"--root={root}", f"--log={tree / 'log'}", force, "--unpack", tree / "plain.deb")
    return root


@pytest.fixture(scope="module")
def from_debian(tmp_path_factory, debian_root):
    bundled = {name: f"/lib/riscv64-linux-gnu/{name}" for name in DEBIAN.values()}
    return collect(tmp_path_factory.mktemp("collected"), root=debian_root, bundled=bundled)


def test_debian_libraries_get_their_owner_and_terms(from_debian):
    found = {library.package: library for library in from_debian.bundled}
    assert {package: library.filename for package, library in found.items()} == DEBIAN
    permissive = {package for package, library in found.items() if not library.copyleft}
    assert permissive == {"libffi8", "libyaml-0-2", "libzstd1"}
    assert found["libyaml-0-2"].license == "MIT"
    assert found["libgomp1"].license == "GPL-3.0-or-later WITH GCC-exception-3.1"
    assert found["libgomp1"].source_package == "gcc-14"


def test_linked_doc_folders_and_common_licences_are_followed(from_debian):
    gomp = next(library for library in from_debian.bundled if library.package == "libgomp1")
    assert b"GCC Runtime Library Exception" in from_debian.texts["bundled/libgomp1/copyright"]
    assert "bundled/common-licenses/GPL-3" in gomp.license_files
    assert b"GNU GENERAL PUBLIC LICENSE" in from_debian.texts["bundled/common-licenses/GPL-3"]


def test_copy_of_a_packaged_library_is_not_taken_for_it(tmp_path, debian_root):
    real = (debian_root / LIB / "libffi.so.8").resolve()
    shutil.copy(real, debian_root / "usr" / real.name)
    done = run_guest(tmp_path, root=debian_root, bundled={"libffi-0123abcd.so.8": f"/usr/{real.name}"})
    assert (done.returncode, "no system package owns it" in done.stderr) == (1, True)


def test_exact_debian_source_is_collected_and_another_version_is_not(tmp_path, cache, from_debian):
    library = next(library for library in from_debian.bundled if library.package == "libkeyutils1")
    gone = library.model_copy(update={"source_version": "0.1-1"})
    missing, source = collect_copyleft_sources([library, gone], cache, tmp_path)
    names = [file.filename for file in source.files]
    assert f"keyutils_{library.source_version}.dsc" in names
    assert any(".orig.tar." in name for name in names)
    assert sorted(file.name for file in (tmp_path / "keyutils").iterdir()) == names
    assert (missing.files, "0.1-1" in missing.problem) == ((), True)


def test_program_in_a_pure_wheel_passes_auditwheel_and_twine(tmp_path, debian_root):
    (tmp_path / "tool.c").write_text(
        "char *yaml_get_version_string(); int main() { yaml_get_version_string(); }"
    )
    libyaml = (debian_root / LIB / "libyaml-0.so.2").resolve()
    run("riscv64-linux-gnu-gcc", "tool.c", libyaml, "-o", "tool", cwd=tmp_path)
    files = {"demo/tool": (tmp_path / "tool").read_bytes(), f"{INFO}/LICENSE": "own"}
    pure = plain_wheel(tmp_path, files, "py3-none-any", "License-File: LICENSE\n", ["demo/tool"])
    run(
        *(sys.executable, "-m", "auditwheel", "repair", "-z0", "-w", tmp_path / "repaired"),
        *("--ldpaths", f"{debian_root / LIB}:/usr/riscv64-linux-gnu/lib"),
        retag(pure, tmp_path / "retagged", platform="linux_riscv64"),
        env=os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"},
    )
    (repaired,) = (tmp_path / "repaired").iterdir()
    (grafted,) = (name for name in verified_files(repaired) if ".libs/lib" in name)
    bundled = {grafted.rpartition("/")[2]: f"/{LIB}/{libyaml.name}"}

    wheel = finish(repaired, collect(tmp_path, root=debian_root, bundled=bundled))

    assert wheel.name.endswith(".manylinux_2_39_riscv64.whl")
    assert "PASSED" in run(sys.executable, "-m", "twine", "check", "--strict", wheel)
    metadata = Metadata.from_email(verified_files(wheel)[f"{INFO}/METADATA"], validate=True)
    assert metadata.license_files == ["LICENSE", "bundled/libyaml-0-2/copyright"]
    run(sys.executable, "-m", "wheel", "unpack", "-d", tmp_path, wheel)
    assert os.access(tmp_path / "demo-1.0/demo/tool", os.X_OK)


@pytest.fixture(scope="module")
def rpm_root(tmp_path_factory):
    """`own` marks its licence in the library's package, `sibling` in another, and `bare` nowhere."""
    top, root = tmp_path_factory.mktemp("rpmbuild"), tmp_path_factory.mktemp("rpm-root")
    for name, epoch, terms, main, libs in (
        ("own", 0, "MIT", "", "%license /opt/own/TERMS"),
        ("sibling", 2, "LGPLv2+ and BSD", "%license /opt/sibling/TERMS", ""),
        ("bare", 0, "MIT", "/opt/bare/TERMS", ""),
    ):
        (top / "spec").write_text(SPEC.format(name=name, epoch=epoch, license=terms, main=main, libs=libs))
        settings = (f"_topdir {top}", f"_dbpath {top}/db", "__os_install_post %{nil}")
        run("rpmbuild", "-ba", *(f"--define={setting}" for setting in settings), top / "spec")
    packages = sorted(top.glob("RPMS/*/*.rpm"))
    run("rpm", "--dbpath", root / "var/lib/rpm", "--install", "--justdb", "--nodeps", *packages)
    for package in packages:
        run("sh", "-c", 'rpm2archive - < "$0" | tar -xz', package, cwd=root)
    (root / "lib64").symlink_to("/usr/lib64")
    shutil.copytree(top / "SRPMS", root / "repository")
    return root


def test_rpm_licence_comes_from_the_owner_or_its_sibling(tmp_path, rpm_root):
    bundled = {"libown.so": "/lib64/libown.so.1", "libsibling.so": "/usr/lib64/libsibling.so.1.2"}
    collected = collect(tmp_path, root=rpm_root, bundled=bundled)
    own, sibling = collected.bundled
    assert (own.package, own.version, own.license, own.copyleft) == ("own-libs", "1.2-3.el10", "MIT", False)
    assert (sibling.version, sibling.source_package, sibling.copyleft) == ("2:1.2-3.el10", "sibling", True)
    assert [collected.texts[name] for name in own.license_files + sibling.license_files] == [
        b"terms of own\n",
        b"terms of sibling\n",
    ]
    srpm = rpm_root / "repository/sibling-1.2-3.el10.src.rpm"
    (source,) = collect_copyleft_sources(
        collected.bundled, tmp_path / "cache", tmp_path / "sources", lambda _, to: shutil.copy(srpm, to)
    )
    assert [file.filename for file in source.files] == [srpm.name]


def test_rpm_without_a_licence_fails_until_the_recipe_supplies_one(tmp_path, rpm_root):
    request = {"root": rpm_root, "bundled": {"libbare-0123abcd.so.1.2": "/usr/lib64/libbare.so.1.2"}}
    done = run_guest(tmp_path, **request)
    assert done.returncode == 1
    assert 'bare-libs installs no licence; add under licenses.libraries: "libbare*"' in done.stderr
    rule = {"libbare*": {"license": "ISC", "file": rpm_root / "opt/bare/TERMS"}}
    (library,) = collect(tmp_path, **request, libraries=rule).bundled
    assert (library.package, library.license) == ("bare-libs", "ISC")
