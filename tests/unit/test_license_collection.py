import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.licenses import canonicalize_license_expression

from builder.errors import FailedError, NotReadyError
from builder.pipeline.environment.variables import expand
from builder.record import BundledLibrary
from builder.sources.copyleft import collect_copyleft_sources
from builder.wheel.licenses.collected import read_collected
from builder.wheel.licenses.debian_copyright import terms_of
from builder.wheel.licenses.terms import Terms, read_terms
from tests.support.plain_wheels import GUEST_SCRIPT, collect, run_guest
from tests.support.upstream import write_files

FOO = "libfoo-0123abcd.so.1.2"
GOMP = BundledLibrary(
    filename="libgomp-0123abcd.so.1",
    package="libgomp",
    version="14.3.1-2.el10",
    package_type="rpm",
    source_package="gcc",
    source_version="14.3.1-2.el10",
    copyleft=True,
)


@pytest.mark.parametrize(
    ("statement", "expression", "copyleft"),
    [
        ("Expat", "MIT", False),
        ("BSD-3-clause or GPL-2", "BSD-3-Clause OR GPL-2.0-only", False),
        ("LGPLv3+_or_GPLv2+", "LGPL-3.0-or-later OR GPL-2.0-or-later", True),
        ("GPL-2+ or Expat, and LGPL-2.1", "(GPL-2.0-or-later OR MIT) AND LGPL-2.1-only", True),
        ("MIT and (MIT and ISC)", "MIT AND ISC", False),
        ("GPL-3.0-or-later WITH GCC-exception-3.1", "GPL-3.0-or-later WITH GCC-exception-3.1", True),
        ("MPL-2.0", "MPL-2.0", True),
        ("public-domain", "LicenseRef-public-domain", False),
        ("GPL-2 or later", None, True),
        ("(GPL-2 or", None, True),
        ("", None, False),
    ],
)
def test_statements_are_read_as_spdx(statement, expression, copyleft):
    assert read_terms(statement) == Terms(expression, copyleft)


@given(st.lists(st.sampled_from(["GPL-2+", "Expat", "odd/é", "or", "and", ", and", "with", "(", ")", "+"])))
def test_any_statement_gives_valid_spdx_or_none(words):
    expression = read_terms(" ".join(words)).expression
    assert expression is None or canonicalize_license_expression(expression) == expression


@pytest.mark.parametrize(
    ("files", "copyleft"),
    [("debian/*", False), ("tests/*.c ltmain.sh", False), ("src/hash.c", True), ("\n doc/*\n lib/*", True)],
)
def test_only_files_that_may_be_compiled_in_decide_copyleft(files, copyleft):
    text = f"Format: dep5\n\nFiles: *\nLicense: Expat\n\nFiles: {files}\nLicense: GPL-2+\n"
    assert terms_of(text, FOO).copyleft is copyleft


def test_misspelt_licence_is_judged_by_its_text():
    text = "Format: x\n\nFiles: *\nLicense: LPGL\n\nLicense: LPGL\n GNU Lesser General\n Public License\n"
    assert terms_of(text, FOO).copyleft


def test_prose_about_the_packaging_does_not_make_a_library_copyleft():
    assert not terms_of("Use freely.\n\nThe Debian packaging is under\nthe GPL.\n", FOO).copyleft
    assert terms_of("The library is under\nthe GPL.\n", FOO).copyleft


def test_script_parses_as_python_3_9():
    assert ast.parse(GUEST_SCRIPT.read_text(), feature_version=(3, 9)).body


@pytest.mark.parametrize(
    ("path", "name"), [("${UNSET:-other}", "other"), ("$$A", "$A"), (r"\$A", "$A"), ("${A}x$A", "1x1")]
)
def test_a_licence_path_expands_as_a_value_of_env_does(tmp_path, path, name):
    (tmp_path / name).write_text("terms")
    assert collect(tmp_path, {"A": "1"}, files={"LICENSE": path}).texts == {"LICENSE": b"terms"}
    assert expand({"X": path}, {"A": "1"})["X"] == name


def test_recipe_supplies_licences_with_variables_and_no_commands(tmp_path):
    (tmp_path / "$(echo x)").write_bytes("© Latin".encode("latin-1"))
    (tmp_path / "COPYING").write_text("lesser")
    write_files(tmp_path, {"opt/lib/libfoo.so.1.2": ""})
    collected = collect(
        tmp_path,
        {"PREFIX": str(tmp_path)},
        root=tmp_path,
        bundled={FOO: "/opt/lib/libfoo.so.1.2"},
        files={"./third/LICENSE": "$(echo x)"},
        libraries={"libfoo.so*": {"license": "LGPL-2.1-only", "file": "${PREFIX}/COPYING"}},
    )
    assert collected.texts == {"bundled/libfoo/COPYING": b"lesser", "third/LICENSE": "© Latin".encode()}
    assert collected.bundled == (
        BundledLibrary(
            filename=FOO, license="LGPL-2.1-only", license_files=("bundled/libfoo/COPYING",), copyleft=True
        ),
    )


def test_every_gap_is_named_in_one_run(tmp_path):
    files = {"A": "missing", "B": "$UNSET/x", "C": "."}
    done = run_guest(tmp_path, {}, root=tmp_path, bundled={FOO: "/opt/lib/libfoo.so.1.2"}, files=files)
    library, missing, unset, folder = done.stderr.splitlines()
    assert done.returncode == 1
    assert library.startswith(f"rvwheels: error: the bundled library {FOO} ")
    assert library.endswith('licenses.libraries: "libfoo*": {license: SPDX-ID, file: PATH}')
    assert missing == 'rvwheels: error: licenses.files: "A": missing does not exist after the build'
    assert "$UNSET, which is not set" in unset
    assert "is not a file" in folder
    assert not (tmp_path / "collected/manifest.json").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"license_files": ["../../secret"]},
        {"license_files": ["/secret"]},
        {"license_files": ["a\nRequires-Dist: b"]},
        {"license_files": []},
        {"source_package": "../up"},
        {"package": "--option"},
        {"filename": "a/b"},
    ],
)
def test_manifest_with_a_bad_name_is_refused_before_any_text_is_read(change):
    manifest = {"libraries": [{"filename": FOO, "license_files": ["ok"]} | change], "files": []}
    with pytest.raises(FailedError, match=f"not valid: libraries.0.{next(iter(change))}"):
        read_collected({"manifest.json": json.dumps(manifest).encode()}.__getitem__)


def test_one_source_serves_its_libraries_and_is_fetched_once(tmp_path):
    asked = []

    def fetch(library, target):
        asked.append(f"{library.package}-{library.version}")
        (target / "gcc-14.3.1-2.el10.src.rpm").write_text("source")

    fortran = GOMP.model_copy(update={"filename": "libgfortran.so.5"})
    for out in ("one", "two"):
        bundled = [GOMP, fortran, BundledLibrary(filename=FOO)]
        (source,) = collect_copyleft_sources(bundled, tmp_path / "cache", tmp_path / out, fetch)
        assert (source.libraries, source.problem) == ((fortran.filename, GOMP.filename), None)
        assert (tmp_path / out / "gcc" / source.files[0].filename).read_text() == "source"
    assert asked == ["libgomp-14.3.1-2.el10"]


def no_network(_library, _target):
    raise NotReadyError("no network")


@pytest.mark.parametrize(
    ("library", "fetch", "problem"),
    [
        (GOMP, None, "only be downloaded in the build's image"),
        (GOMP, no_network, "no network"),
        (GOMP, lambda _, target: (target / "gcc-15-1.src.rpm").touch(), "and got gcc-15-1.src.rpm"),
        (GOMP, lambda _, target: (target / "gcc-14.3.1-2.el10.src.rpm").symlink_to(__file__), "expected"),
        (BundledLibrary(filename=FOO, copyleft=True), None, "no system package owns"),
    ],
)
def test_source_that_cannot_be_had_is_a_problem_and_not_an_error(tmp_path, library, fetch, problem):
    (source,) = collect_copyleft_sources([library], tmp_path / "cache", tmp_path / "sources", fetch)
    assert problem in source.problem
    assert source.files == ()
    assert not (tmp_path / "sources").exists()
