"""A likeness of the official manylinux image, made from Debian's archive, with its dnf repositories."""

import shutil
import subprocess
import tarfile
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from builder.cache import folder_once, key_of
from builder.containers.engine.container import STARTED_LABEL, Mount
from builder.containers.images.cpython import CPythonBuild
from builder.containers.images.layers import with_packages
from builder.containers.images.names import reference_of
from builder.containers.images.prepare import prepare_image
from builder.containers.images.pythons import stage_tools
from builder.containers.images.store import image_once
from builder.containers.twin.table import numbers_of
from builder.recipe.model import SystemPackages
from builder.sources.debian import DebianArchive, name_and_version, unpack
from builder.wheel.install import make_environment
from builder.workspace import Settings, cache_folder
from tests.support.engines import derived_image, own_engine
from tests.support.index_servers import served_folder

HERE = Path(__file__).parent
OTHER_LAYOUT = (HERE / "other-layout.sh").read_text()
PACKAGES = tomllib.loads((HERE / "packages.toml").read_text())
MULTIARCH = "riscv64-linux-gnu"
# Upstream's source, of another patch release than Debian 13's.
CPYTHON = CPythonBuild("cp313", {"suite": "testing", "package": "python3.13"}, "/opt/_internal/cpython-3.13")
VARIABLES = {
    **dict.fromkeys(("LC_ALL", "LANG", "LANGUAGE"), "en_US.UTF-8"),
    "PKG_CONFIG_PATH": "/usr/local/lib/pkgconfig",
    "SSL_CERT_FILE": "/opt/_internal/certs.pem",
}

HEAD = """\
%global __os_install_post %{{nil}}
%global _build_id_links none
%global _defaultlicensedir /usr/share/licenses
%global _docdir_fmt %%{{NAME}}
Name: {name}
Version: {version}
Release: 1.el10
Summary: A stand-in
License: {license}
"""
REPOSITORIES = """
for name in baseos extras; do
    printf '[%s]\\nname=%s\\nbaseurl={}/%s\\n' $name $name $name >/etc/yum.repos.d/$name.repo
done
"""


@dataclass(frozen=True)
class StandIn:
    image: str
    served: Path

    @contextmanager
    def repository_down(self, name):
        (self.served / name).rename(self.served / "down")
        try:
            yield
        finally:
            (self.served / "down").rename(self.served / name)

    @contextmanager
    def offering_update(self, name, version, scratch):
        """Meanwhile `baseos` has this later version of one source's packages."""
        scratch.mkdir()
        build_source(scratch, name, PACKAGES["sources"][name], version)
        added = [shutil.copy(file, self.served / "baseos") for file in scratch.glob("*RPMS/**/*.rpm")]
        try:
            subprocess.run(["createrepo_c", "--quiet", self.served / "baseos"], check=True)
            yield
        finally:
            for file in added:
                Path(file).unlink()
            subprocess.run(["createrepo_c", "--quiet", self.served / "baseos"], check=True)


def stage_testings_gcc(folder):
    """Returns its release."""
    compilers = [f"{name}-14-{MULTIARCH}" for name in ("cpp", "gcc", "g++", "gfortran")]
    archive = DebianArchive(cache_folder(), "testing", "riscv64")
    runtimes = [f"lib{name}-14-dev" for name in ("gcc", "stdc++", "gfortran")]
    unpack(debs := archive.alone([*compilers, *runtimes]), folder)
    return release_of(name_and_version(debs[0].name)[1])


def release_of(version):
    return ".".join(map(str, numbers_of(version)))


def rpmbuild(top, spec, mode):
    (top / "package.spec").write_text(spec)
    command = [
        "rpmbuild",
        mode,
        "--quiet",
        "--target=riscv64-linux",
        f"--define=_topdir {top}",
        "package.spec",
    ]
    subprocess.run(command, cwd=top, check=True)


def unpack_as_on_rocky(debs, root, only):
    """Returns the paths that it has."""
    unpack(debs, root / "debian")
    for kind, place in (("lib", "usr/lib64"), ("include", "usr/include")):
        for folder in (root / "debian/usr" / kind / MULTIARCH, root / "debian/usr" / kind):
            if folder.exists():
                shutil.copytree(folder, root / "files" / place, symlinks=True, dirs_exist_ok=True)
                shutil.rmtree(folder)
    for file in (root / "debian/usr/share/pkgconfig").glob("*.pc"):
        (root / "files/usr/lib64/pkgconfig").mkdir(exist_ok=True)
        shutil.copy(file, root / "files/usr/lib64/pkgconfig")
    if only:
        everything = (root / "files/usr").rename(root / "everything")
        for pattern, place in only.items():
            for file in list(everything.glob(pattern)):
                (root / "files/usr" / place).mkdir(parents=True, exist_ok=True)
                file.rename(root / "files/usr" / place / file.name)
    files = (path for path in (root / "files").rglob("*") if path.is_symlink() or not path.is_dir())
    return "".join(f"/{path.relative_to(root / 'files')}\n" for path in files)


def build_source(top, name, source, version=None):
    archive = DebianArchive(cache_folder(), "trixie", "riscv64")
    debs = dict(
        zip(("library", "devel"), (archive.alone(each.split()) for each in source["debs"]), strict=True)
    )
    first = source["debs"][0].split()[0]
    files = {
        part: unpack_as_on_rocky(deb, top / name / part, source.get("only")) for part, deb in debs.items()
    }
    shutil.copyfile(top / name / f"library/debian/usr/share/doc/{first}/copyright", top / "LICENSE")
    (top / "SOURCES").mkdir(exist_ok=True)
    with tarfile.open(top / f"SOURCES/{name}.tar.gz", "w:gz") as tar:
        tar.add(top / "LICENSE", f"{name}/LICENSE")
    version = version or release_of(name_and_version(debs["library"][0].name)[1])
    library, devel = source["library"], source["devel"]
    spec = HEAD.format(name=name, version=version, license=source["license"])
    spec += f"Source0: {name}.tar.gz\nAutoReqProv: no\n%description\n"
    if library != name:
        spec += f"%package -n {library}\nSummary: A library\nAutoReqProv: no\n%description -n {library}\n"
    spec += f"%package -n {devel}\nSummary: Headers\nAutoReqProv: no\nRequires: {library}\n"
    spec += "".join(f"Requires: {name}\n" for name in source.get("requires", ()))
    spec += f"%description -n {devel}\n"
    spec += f"%prep\n%setup -q -n {name}\n%install\ncp -a {top / name}/*/files/. %{{buildroot}}\n"
    spec += f"%files -n {library}\n{files['library']}" + (
        f"{source['text']} LICENSE\n" if "text" in source else ""
    )
    rpmbuild(top, f"{spec}%files -n {devel}\n{files['devel']}", "-ba")


def build_repositories(engine, base, folder, sources):
    """`baseos` has every package, `extras` none, and `base` those of the image."""
    for name in ("base", "baseos", "extras"):
        (folder / name).mkdir()
    with engine.folder() as top:
        for name in PACKAGES["programs"]:
            head = HEAD.format(
                name=name, version=release_of(base.facts.packages[name]), license="GPL-3.0-only"
            )
            rpmbuild(top, f"{head}%description\n%files\n", "-bb")
        for name, source in sources.items():
            build_source(top, name, source)
        libraries = [each["library"] for each in sources.values() if each.get("in-image")]
        for file in top.glob("*RPMS/**/*.rpm"):
            shutil.copy(file, folder / "baseos")
            if (
                file.name.rsplit("-", 2)[0] in (*PACKAGES["programs"], *libraries)
                and ".src." not in file.name
            ):
                shutil.copy(file, folder / "base")
    for name in ("baseos", "extras"):
        subprocess.run(["createrepo_c", "--quiet", folder / name], check=True)


def build_image(engine, base, packages, reference):
    with_dnf = with_packages(engine, base, SystemPackages(apt=("dnf", "dnf-plugins-core", "rpm")), print)
    with engine.folder() as stage:
        stage_testings_gcc(stage)
        shutil.copytree(packages / "base", stage / "base")
        (stage / "python").mkdir()
        subprocess.run(["tar", "-xf", CPYTHON.for_riscv64(engine, base), "-C", stage / "python"], check=True)
        stage_tools(engine, stage / "python", "cp313", ["build", "pip"], CPYTHON.prefix)
        prefix = "/opt/_internal/pipx/venvs/cmake"
        make_environment(stage / "pipx" / prefix[1:], "cp313", "/opt/_internal/cpython-3.13/bin/python3.13")
        stage_tools(engine, stage / "pipx", "cp313", ["cmake>=4"], prefix)
        (stage / "pipx" / prefix[1:]).rename(stage / "cmake")
        with engine.container(with_dnf.id, [Mount(stage, "/stage")]) as container:
            for script in (
                OTHER_LAYOUT,
                *((HERE / name).read_text() for name in ("official-traits.sh", "dnf.sh")),
            ):
                container.output(["sh", "-ec", script], "make the stand-in")
            changes = [
                f"LABEL {STARTED_LABEL}=no",
                *(f"ENV {name}={value}" for name, value in VARIABLES.items()),
            ]
            engine.api.commit(container.id, *reference.split(":"), changes="\n".join(changes))


@contextmanager
def stand_in(scratch):
    """The image is made once, and then only learns where its repositories are served this time."""
    with own_engine() as engine:
        base = prepare_image(engine, "debian", reference_of("debian", Settings()))
        key = key_of(base.id, [file.read_text() for file in sorted(HERE.glob("*.*"))])[:16]
        packages = folder_once(
            engine.cache / "downloads" / f"stand-in-{key}",
            lambda folder: build_repositories(engine, base, folder, PACKAGES["sources"]),
        )
        reference = f"localhost/rvwheels-test/stand-in:{key}"
        image_once(engine, reference, lambda: build_image(engine, base, packages, reference))
    served = shutil.copytree(packages, scratch / "repositories")
    with served_folder(served) as url, derived_image(reference, REPOSITORIES.format(url)) as image:
        yield StandIn(image, served)


@contextmanager
def with_only_dnf(scratch, source):
    """The built-in image with dnf in place of apt, and one source's packages. It is quick to make."""
    with own_engine() as engine:
        base = prepare_image(engine, "debian", reference_of("debian", Settings()))
        build_repositories(engine, base, scratch, {source: PACKAGES["sources"][source]})
        image = with_packages(engine, base, SystemPackages(apt=("dnf", "rpm")), print)
    script = (HERE / "dnf.sh").read_text() + "echo /usr/lib64 >/etc/ld.so.conf.d/00-lib64.conf\n"
    with (
        served_folder(scratch) as url,
        derived_image(image.id, script + REPOSITORIES.format(url), scratch) as made,
    ):
        yield made
