"""What porting reads from a source tree, and how it writes what it learns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.authoring.recipe_editor import with_changes
from builder.diagnosis.explain import Missing, missing_in
from builder.diagnosis.signatures import known_failures
from builder.dispatch.port.settings import read_own_settings
from builder.dispatch.port.survey import Survey, obstacle_in
from builder.dispatch.port.switches import switches_in, to_link_the_shared_form
from builder.dispatch.port.tree import read_tree
from builder.errors import InputError
from builder.recipe.changes import RecipeChange, applied, changes_for, only_new
from builder.recipe.document import parse_document
from builder.recipe.loading import recipe_from
from builder.recipe.model import PinnedRecipe
from builder.sources.debian_packages import stem_of
from tests.support.upstream import write_files

PIN = f'versions:\n  "1.0": {{sha256: "{"0" * 64}"}}\n'
APT = RecipeChange(("system-packages", "apt"), "libfoo-dev", "the build needs foo.h", is_item=True)
LAYOUTS = [
    f"name: demo\n{PIN}",
    f"name: demo\n{PIN}system-packages: {{apt: [a], dnf: []}}  # why\nenv: {{CFLAGS: -g}}",
    f"name: demo\nsystem-packages:\n  apt:\n  - a\n\n# kept\nenv:\n    CFLAGS: '-g'\n{PIN}",
    f"name: demo\nsystem-packages:\n  apt:\n    - a  # old\nbuild:\n  before-each: |\n    a\n    z\n\n{PIN}",
    f"name: demo\nsystem-packages:\nenv: {{}}\nbuild:\n  requires:\n{PIN}".replace("\n", "\r\n"),
    f"name: demo\nenv: {{CFLAGS: -a}}\n{PIN[:-2]}, env: {{CFLAGS: -b}}}}\n",
]
_texts = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), min_size=1, max_size=12)
_changes = st.one_of(
    st.builds(
        RecipeChange, st.just(APT.location), st.sampled_from(["a", "b", "no", "1.0"]), _texts, st.just(True)
    ),
    st.builds(RecipeChange, st.just(("build", "requires")), st.just("setuptools<82"), _texts, st.just(True)),
    st.builds(RecipeChange, st.sampled_from([("env", "CFLAGS"), ("env", "ON")]), _texts, _texts),
    st.builds(
        RecipeChange, st.just(("build", "before-each")), st.sampled_from(["x", "a\n  b\n", "a\nb"]), _texts
    ),
)


def pinned(text):
    return recipe_from(parse_document(text, "demo.yaml")).at("1.0")


@given(st.sampled_from(LAYOUTS), st.lists(_changes, max_size=4))
def test_written_recipe_is_the_one_that_was_built_and_keeps_its_comments(text, wanted):
    changes = only_new(pinned(text), wanted)
    written = with_changes(text, "demo.yaml", "1.0", changes)
    assert pinned(written).model_dump() == applied(pinned(text), changes).model_dump()
    assert all(comment in written for comment in ("# why", "# kept", "# old") if comment in text)
    assert ("\r\n" in written) == ("\r\n" in text)


def test_each_learnt_line_has_its_reason():
    flags = RecipeChange(("env", "CFLAGS"), "-O2 -fPIC", "not\nPIC")
    assert with_changes(LAYOUTS[0], "demo.yaml", "1.0", [APT, flags]).removeprefix(LAYOUTS[0]) == (
        "system-packages:\n  apt:\n    - libfoo-dev  # the build needs foo.h\n"
        'env:\n  CFLAGS: "-O2 -fPIC"  # not PIC\n'
    )


def test_edit_that_would_change_more_than_it_means_is_refused():
    text = f"name: demo\nsystem-packages: &both {{apt: [a]}}\ntest: {{system-packages: *both}}\n{PIN}"
    with pytest.raises(InputError) as caught:
        with_changes(text, "demo.yaml", "1.0", [APT])
    assert caught.value.message.startswith("demo.yaml")


def test_flags_join_those_of_the_recipe_and_keep_its_level():
    recipe = PinnedRecipe(name="demo", version="1", env={"CFLAGS": "-O3 -g"})
    fix = changes_for({"env": {"CFLAGS": "-O2 -fPIC", "CXXFLAGS": "-O2 -fPIC"}}, "why")
    after = applied(recipe, only_new(recipe, fix))
    assert after.env == {"CFLAGS": "-O3 -g -fPIC", "CXXFLAGS": "-O2 -fPIC"}
    assert only_new(after, fix) == []


def test_no_safe_fix_touches_the_network_the_audit_a_test_or_a_feature():
    fixes = [each.changes for each in known_failures().signatures if each.safe]
    assert len(fixes) > 10
    for fields in fixes:
        assert not fields.keys() & {"test", "audit", "repair"}
        assert not fields.get("build", {}).keys() & {"network", "may-fail", "config-settings"}


def test_all_that_is_missing_is_found_but_not_what_a_probe_lacks(tmp_path):
    lines = [
        "-- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)",
        "Package 'libxslt', required by 'virtual:world', not found",
        "a.c:1:10: fatal error: one.h: No such file or directory",
        "b.c:1:10: fatal error: two/two.h: No such file or directory",
        "Can't locate IPC/Cmd.pm in @INC (you may need to install the IPC::Cmd module)",
        "Error: pg_config executable not found.",
    ]
    write_files(tmp_path, {"log": "\n".join(lines)})
    assert missing_in(tmp_path / "log") == [
        Missing("libraries", "libxslt", False),
        Missing("headers", "one.h", True),
        Missing("headers", "two/two.h", True),
        Missing("perl-modules", "IPC/Cmd.pm", True),
        Missing("programs", "pg_config", False),
    ]


@pytest.mark.parametrize(
    "names", [("libzmq3-dev", "zmq"), ("c-ares", "libcares-1.2.tar.gz"), ("libxml2-devel", "libxml2-dev")]
)
def test_one_library_has_one_stem(names):
    assert len(set(map(stem_of, names))) == 1


def test_tree_tells_what_it_vendors_from_what_it_needs(tmp_path):
    files = {f"deps/libsodium-1.0/{name}.c": "" for name in "abc"} | {f"ssl/{name}.c": "" for name in "abc"}
    files |= {"deps/libsodium-1.0/sodium.h": "", "ssl/__init__.py": "", "tests/t.c": "#include <check.h>"}
    files |= {"m.c": '/* Generated by Cython 0.29 */\n# include <yaml.h>\n#include "sodium.h"', "m.pyx": ""}
    write_files(tmp_path, files)
    tree = read_tree(tmp_path)
    assert (tree.vendors("libsodium-dev"), tree.vendors("libssl-dev")) == (True, False)
    assert (tree.includes, tree.generated) == ({"yaml.h"}, {"m.c": "m.pyx"})


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"demo/core.so": "\x7fELF", "setup.py": ""}, "closed binary"),
        ({"a.cu": "", "b.cpp": "#include <cuda_runtime.h>", "c.cpp": ""}, "GPU-only"),
        ({"gpu/a.cu": "", "a.c": "", "b.c": "", "tools/helper": "\x7fELF"}, None),
    ],
)
def test_what_no_recipe_can_cure_is_seen_before_building(tmp_path, files, said):
    write_files(tmp_path, files)
    obstacle = obstacle_in(
        Survey(tmp_path, None, read_tree(tmp_path), read_own_settings(tmp_path, ".", "cp313"), None, ())
    )
    assert said in obstacle.message if said else obstacle is None


def test_only_portable_settings_of_the_project_are_taken(tmp_path):
    pyproject = """
        [external]
        build-requires = ["dep:virtual/compiler/c", "dep:virtual/compiler/fortran", "dep:generic/swig"]
        host-requires = ["dep:generic/libffi", "dep:generic/accelerate; sys_platform == 'darwin'"]
        [tool.cibuildwheel.linux]
        before-all = "yum install -y foo-devel || apt-get install -y libfoo-dev"
        environment = {EMBED = "1", CFLAGS = "-O3 -march=core2", ROOT = "/usr/local", USE_BLAS_ILP64 = "1"}
        config-settings = {tiff = "enable", simd = "avx2", setup-args = "-Duse-ilp64=true"}
    """
    write_files(tmp_path, {"pyproject.toml": pyproject})
    settings = read_own_settings(tmp_path, ".", "cp313")
    assert settings.external == (("programs", "gfortran"), ("programs", "swig"), ("libraries", "libffi"))
    assert (settings.dnf, settings.apt) == (("foo-devel",), ("libfoo-dev",))
    taken = [*settings.config_changes(), *settings.environment_changes()]
    assert list(map(str, taken)) == ["build.config-settings.tiff: enable", "env.EMBED: 1"]


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ('if os.environ.get("DEMO_USE_MYPYC") == "1":', ("DEMO_USE_MYPYC", "1")),
        ("if os.getenv('WITH_CYTHON', 'no').lower() in ('yes', 'y'):", ("WITH_CYTHON", "yes")),
        ('if "BUILD_EXT" in os.environ:', ("BUILD_EXT", "1")),
        ('pure = os.environ.get("DEMO_PURE", "1")', ("DEMO_PURE", "0")),
        ('pure = os.environ.get("DEMO_NO_EXTENSIONS")', None),
        ('os.environ.get("EXT_CFLAGS"), os.environ["TEXT"]', None),
    ],
)
def test_a_switch_is_set_to_the_value_that_compiles(script, found):
    assert [switch[:2] for switch in switches_in({"setup.py": script})] == ([found] if found else [])


def test_a_hook_of_hatchs_that_is_off_by_default_is_a_switch():
    table = '[tool.hatch.build.hooks.mypyc]\ndependencies = ["hatch-mypyc"]\nenable-by-default = false'
    assert next(switches_in({"pyproject.toml": table}))[:2] == ("HATCH_BUILD_HOOK_ENABLE_MYPYC", "1")


def test_only_the_options_about_the_static_library_that_failed_are_set():
    options = ("DEMO_USE_PROTOBUF_SHARED_LIBS", "LibProtobuf_STATIC", "DEMO_ZLIB_SHARED", "USE_LITE_PROTOBUF")
    scripts = {"CMakeLists.txt": "".join(f'option({name} "Why" OFF)\n' for name in options)}
    error = "ld: /usr/lib/libprotobuf.a(arena.o): relocation R_RISCV_TPREL_HI20 against `a local symbol'"
    bare = PinnedRecipe(name="demo", version="1")
    recipe = applied(bare, only_new(bare, to_link_the_shared_form(error, scripts)))
    assert recipe.env == {"CMAKE_ARGS": "-DDEMO_USE_PROTOBUF_SHARED_LIBS=ON -DLibProtobuf_STATIC=OFF"}
