import pytest

from builder.authoring.lint import lint_workspace
from builder.errors import InputError
from builder.image_kinds import kind_of
from builder.wheel.audit import RULE_NAMES
from builder.wheel.licenses.terms import as_spdx
from builder.workspace import open_workspace
from tests.support.upstream import write_files

GOOD = f'name: demo\nlicense: MIT\nversions:\n  "1.0":\n    sha256: {"a" * 64}\n'
DIFF = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"
RULE = sorted(RULE_NAMES)[0]


def lint(root, files, *names):
    return [str(remark) for remark in lint_workspace(open_workspace(write_files(root, files)), names)[1]]


@pytest.mark.parametrize(
    "status", ["Issue", "Submitted [link]", "To upstream", "Inappropriate [why]", "backport\r"]
)
def test_a_good_workspace_has_no_remarks(tmp_path, status):
    recipe = GOOD + f"audit: {{allow: {{{RULE}: it is checked at run time}}}}\n"
    patch = f"Subject: fix\n\nUpstream-Status: {status}\n{DIFF}"
    assert lint(tmp_path, {"recipes/demo.yaml": recipe, "patches/Demo/1.0.0/1.patch": patch}) == []


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("    license: Apache 2.0", '6: error: "Apache 2.0" is not an SPDX expression; write "Apache-2.0"'),
        ("licenses:\n  libraries:\n    x: {license: BSD, file: y}", '8: error: "BSD" is not an SPDX'),
        (
            f"audit:\n  allow:\n    {RULE}x: why",
            f'8: error: unknown audit rule "{RULE}x"; did you mean "{RULE}"?',
        ),
        ("pythons: [cp313t]", "6: error: the manylinux image has no cp313t"),
        ("image: debian\npythons: [cp310]", "7: error: the debian image has no cp310"),
        ("system-packages: {apt: [x]}", "6: warning: the manylinux image installs with dnf"),
        ("source: {tag: v1}", '6: warning: "source.tag" has no {version}'),
        ("source: {url: 'https://me:pw@example.org/x'}", "6: warning: the address holds a password"),
        ("\tx: y", "6: error: not valid YAML"),
    ],
)
def test_a_remark_names_its_line(tmp_path, extra, expected):
    [remark] = lint(tmp_path, {"recipes/demo.yaml": GOOD + extra})
    assert remark.startswith(f"recipes/demo.yaml:{expected}")


def test_no_problem_hides_another(tmp_path):
    files = {
        "recipes/a.yaml": b"\xff",
        "recipes/demo.yaml": GOOD.replace("MIT", "MIT-ish")
        + "  2.0: {}\nsytem-packages: {}\npythons: [cp38]\n",
        "recipes/demo.yml": GOOD,
        "patches/a/1/1.patch": DIFF,
    }
    places = [remark.split(": ")[0] for remark in lint(tmp_path, files)]
    in_demo = [f"recipes/demo.yaml:{line}" for line in (2, 6, 7, 8)]
    assert places == ["patches/a/1/1.patch:1", "recipes/a.yaml:1", *in_demo, "recipes/demo.yml:1"]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("demo/1.0/1.patch", DIFF, ':1: error: no "Upstream-Status:" line'),
        ("demo/1.0/1.patch", DIFF + "Upstream-Status: Issue\n", ':1: error: no "Upstream-Status:" line'),
        (
            "demo/1.0/1.patch",
            "x\nUpstream-Status: Pending\n" + DIFF,
            ':2: error: "Pending" is not an Upstream',
        ),
        ("demo/1.0/1.patch", "Upstream-Status: Issue\n", "holds no changes"),
        ("demo/0.9/README", "", "patches/demo/0.9:1: error: no recipe has demo 0.9"),
        ("gone/1.0/README", "", "no recipe has gone 1.0"),
        ("demo/1.patch", DIFF, "never applied"),
        ("demo/1.0/1.diff", DIFF, "never applied"),
    ],
)
def test_patches_say_where_they_stand_and_belong_to_a_version(tmp_path, path, text, expected):
    [remark] = lint(tmp_path, {"recipes/demo.yaml": GOOD, f"patches/{path}": text})
    assert expected in remark


def test_names_narrow_the_check_and_must_exist(tmp_path):
    files = {"recipes/demo.yaml": GOOD, "recipes/broken.yaml": "", "patches/gone/1/1.patch": ""}
    assert lint(tmp_path, files, "Demo", "recipes/demo.yaml") == []
    with pytest.raises(InputError, match='no recipe for "dmeo"'):
        lint(tmp_path, files, "dmeo")


@pytest.mark.parametrize(
    ("image", "has", "lacks"),
    [
        ("debian", "cp311 cp313t cp316", "cp310 cp312t"),
        ("manylinux", "cp39 cp315 cp314t cp315t", "cp38 cp313t cp316"),
        ("localhost/own", "cp38 cp313t", "cp312t"),
    ],
)
def test_each_image_has_its_own_pythons(image, has, lacks):
    assert [
        python for python in f"{has} {lacks}".split() if kind_of(image).python_problem(python)
    ] == lacks.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Apache License, Version 2.0", "Apache-2.0"),
        ("BSD 3-Clause", "BSD-3-Clause"),
        ("MIT or Apache 2.0", "MIT OR Apache-2.0"),
        ("(mit AND Zlib) OR LicenseRef-own", "(MIT AND Zlib) OR LicenseRef-own"),
        *((vague, None) for vague in ("BSD License", "Apache Software License", "GPL", "UNKNOWN", "")),
    ],
)
def test_a_licence_name_becomes_spdx_only_if_it_is_unambiguous(text, expected):
    assert as_spdx(text) == expected
