"""Which package Debian's real indexes are taken to mean."""

from contextlib import ExitStack
from types import SimpleNamespace

from builder.dispatch.port.packages import PackageFinder, SystemPackage
from builder.sources.debian_index import DebianIndex
from builder.sources.debian_mirrors import SUITE


def test_missing_things_get_their_package_and_a_private_copy_misleads_nobody(private_cache):
    image = SimpleNamespace(facts=SimpleNamespace(package_manager="apt", packages={}))
    debian = DebianIndex(private_cache, SUITE, print)
    finder = PackageFinder(None, image, "pyzmq", ["zeromq-devel", "yajl-devel"], ExitStack(), debian)
    expected = {
        ("headers", "zmq.h"): SystemPackage("libzmq3-dev"),
        ("headers", "yajl/yajl_version.h"): SystemPackage("libyajl-dev", "yajl-devel"),
        ("headers", "umfpack.h"): SystemPackage("libsuitesparse-dev", None, "/usr/include/suitesparse"),
        ("headers", "crc32c/crc32c.h"): SystemPackage(),
        ("libraries", "portaudio-2.0"): SystemPackage("portaudio19-dev"),
        ("libraries", "Eigen3"): SystemPackage("libeigen3-dev"),
        ("libraries", "LLVM"): SystemPackage("llvm-22-dev"),
        ("libraries", "leveldb"): SystemPackage("libleveldb-dev"),
        ("libraries", "scipy_openblas64_"): SystemPackage("libopenblas-dev", "openblas-devel"),
        ("programs", "geos-config"): SystemPackage("libgeos-dev", "geos-devel"),
        ("perl-modules", "Text/Template.pm"): SystemPackage("libtext-template-perl"),
    }
    assert {key: finder.providing(*key) for key in expected} == expected
    assert "libzmq3-dev" in finder.build_depends
    assert "python3-pytest" not in finder.build_depends
    assert (debian.project_with("yaml"), debian.project_with("rvwnothing")) == ("pyyaml", None)
