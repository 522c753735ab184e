"""Library recipes: reading them, their order, their keys, and what porting writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.authoring.lint import lint_workspace
from builder.dispatch.port.library_options import options_for, system_for
from builder.errors import InputError
from builder.pipeline.library_plan import plan_libraries
from builder.recipe.changes import RecipeChange, applied, only_new, written_libraries
from builder.recipe.library import PinnedLibrary
from builder.sources.archive import Archive
from builder.sources.debian_source import DebianSource, DebianTree, upstream_version
from builder.sources.libraries import NamedLibrary, libraries_of, system_packages_of
from builder.workspace import Settings, Workspace, open_workspace
from tests.support.upstream import member, pinned, tarball, write_files


def library_text(name, more="", versions=("1.0",)):
    pins = ", ".join(f'"{version}": {{sha256: "{"a" * 64}"}}' for version in versions)
    source = "source: {url: 'https://example.org/a.tgz'}"
    return f"name: {name}\nlicense: MIT\n{source}\nversions: {{{pins}}}\n{more}"


def with_libraries(root, **texts):
    files = {f"recipes/libraries/{name}.yaml": library_text(name, more) for name, more in texts.items()}
    return open_workspace(write_files(root, files))


def keys(root, *names):
    workspace = open_workspace(root)
    planned = plan_libraries(workspace, libraries_of(workspace, pinned(libraries=names)))
    return {library.inputs.name: library.inputs.key for library in planned}


@given(st.lists(st.sets(st.integers(0, 7)), min_size=1, max_size=8))
def test_each_library_comes_once_and_after_all_that_it_needs(tmp_path_factory, wanted):
    needs = {f"l{n}": [f"l{m}" for m in below if m < n] for n, below in enumerate(wanted)}
    libraries = [
        NamedLibrary(PinnedLibrary(name=name, version="1", libraries=names), "port")
        for name, names in needs.items()
    ]
    workspace = Workspace(tmp_path_factory.getbasetemp(), Settings(), tmp_path_factory.getbasetemp())
    order = [
        each.recipe.name for each in libraries_of(workspace, pinned(libraries=list(needs)[::-1]), libraries)
    ]
    assert sorted(order) == sorted(needs)
    assert all(order.index(below) < order.index(name) for name in needs for below in needs[name])


@pytest.mark.parametrize(
    ("texts", "names", "problem"),
    [
        (
            {"one": "libraries: [two]", "two": "libraries: [one]"},
            ["one"],
            "need each other: one -> two -> one",
        ),
        ({"libgood": ""}, ["libgod"], 'names the library "libgod", which has no recipe'),
        ({"one": ""}, ["one==2.0"], "that recipe has only 1.0"),
        (
            {"one": "buld: {}"},
            ["one"],
            'recipes/libraries/one.yaml:5: unknown field "buld"; did you mean "build"',
        ),
        ({"one": "build: {run: make, options: [-DA]}"}, ["one"], '"build.run" takes the place of "options"'),
    ],
)
def test_a_faulty_library_is_named_by_a_build_and_by_lint(tmp_path, texts, names, problem):
    workspace = with_libraries(tmp_path, **texts)
    with pytest.raises(InputError, match=problem):
        libraries_of(workspace, pinned(libraries=names))
    recipe = f"name: demo\nlicense: MIT\nlibraries: {names}\nversions: {{'1': {{sha256: '{'a' * 64}'}}}}"
    write_files(tmp_path, {"recipes/demo.yaml": recipe})
    assert any(remark.file == "recipes/demo.yaml" for remark in lint_workspace(workspace)[1])


def test_a_name_means_the_newest_version_and_brings_its_system_packages(tmp_path):
    text = library_text("one", "system-packages: {apt: [libz-dev]}", versions=("1.10", "1.9"))
    workspace = open_workspace(write_files(tmp_path, {"recipes/libraries/one.yaml": text}))
    recipe = pinned(libraries=["one"], **{"system-packages": {"apt": ["swig"]}})
    (newest,) = libraries = libraries_of(workspace, recipe)
    assert newest.recipe.version == "1.10"
    assert system_packages_of(recipe, libraries).apt == ("swig", "libz-dev")
    assert libraries_of(workspace, pinned(libraries=["one==1.9"]))[0].recipe.version == "1.9"


def test_a_library_that_is_released_with_its_package_is_taken_in_the_same_version_or_refused(tmp_path):
    text = library_text("one", "", versions=("1.10", "1.9"))
    workspace = open_workspace(write_files(tmp_path, {"recipes/libraries/one.yaml": text}))
    (library,) = libraries_of(workspace, pinned(version="1.9", libraries=["one=={version}"]))
    assert library.recipe.version == "1.9"
    with pytest.raises(InputError, match=r"one==2\.0, and that recipe has only") as refusal:
        libraries_of(workspace, pinned(version="2.0", libraries=["one=={version}"]))
    assert refusal.value.hint.endswith("or ask for demo==1.10")


def test_a_change_reaches_the_keys_of_dependants_and_no_others(tmp_path):
    with_libraries(tmp_path, low="", high="libraries: [low]", apart="")
    before = keys(tmp_path, "high", "apart")
    write_files(tmp_path, {"patches/low/1.0/0001.patch": "a change"})
    after = keys(tmp_path, "high", "apart")
    assert [name for name in before if before[name] != after[name]] == ["low", "high"]


def test_a_library_saved_on_windows_has_the_same_key(tmp_path):
    with_libraries(tmp_path, one="build:\n  run: |\n    make\n    make install\n")
    clean, file = keys(tmp_path, "one"), tmp_path / "recipes/libraries/one.yaml"
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert keys(tmp_path, "one") == clean


@pytest.mark.parametrize(
    ("release", "version"),
    [
        ("1:2.1.5-4", "2.1.5"),
        ("1.5.5+ds-1~bpo13+1", "1.5.5"),
        ("3.0+really2.3-1", "2.3"),
        ("2020.2-6", "2020.2"),
    ],
)
def test_debians_version_is_read_as_upstreams(release, version):
    assert upstream_version(release) == version


def test_a_source_package_is_unpacked_with_its_components_and_its_patches_in_order(tmp_path):
    def patch(old, new):
        return f"Description: a fix\n--- demo.orig/a.c\n+++ demo/a.c\n@@ -1 +1 @@\n-{old}\n+{new}\n"

    series = "# a comment\nz-first.patch\n\nempty.patch\na-second.patch -p1\n"
    patches = {
        "series": series,
        "z-first.patch": patch(1, 2),
        "empty.patch": "",
        "a-second.patch": patch(2, 3),
    }
    contents = {
        "demo_1.0.orig.tar.gz": tarball(member("demo-1.0/a.c", "1\n"), member("demo-1.0/debian/old", "")),
        "demo_1.0.orig-extra.tar.gz": tarball(member("whatever/b.c", "")),
        "demo_1.0-1.debian.tar.gz": tarball(
            *(member(f"debian/patches/{name}", text) for name, text in patches.items())
        ),
    }
    write_files(tmp_path, contents)
    source = DebianSource("demo", "1.0-1", "trixie", dict.fromkeys(contents, "a" * 64))
    DebianTree(source, {name: Archive(tmp_path / name, name) for name in contents}).unpack(tmp_path / "src")
    assert (tmp_path / "src/a.c").read_text() == "3\n"
    assert (tmp_path / "src/extra/b.c").exists() and not (tmp_path / "src/debian/old").exists()


def test_a_written_recipe_turns_off_what_a_wheel_cannot_use_and_keeps_features(tmp_path):
    names = ("WITH_EXAMPLES", "ENABLE_PLUGIN_LOADING", "WITH_LATEST_API", "WITH_ZLIB", "DISABLE_TESTS")
    cmake = "".join(f'option({name} "Words" ON)\n' for name in names) + 'option(WITH_FUZZERS "Words" OFF)'
    meson = "option('docs', type: 'feature')\noption('enable_tests',\n  type : 'boolean')"
    files = {"CMakeLists.txt": cmake, "meson.build": "", "meson_options.txt": meson}
    write_files(tmp_path, files | {"configure.ac": "AC_ARG_ENABLE([examples], a)\nAC_ARG_ENABLE(ssl, b)"})
    assert list(options_for(tmp_path, "cmake")) == ["-DWITH_EXAMPLES=OFF", "-DENABLE_PLUGIN_LOADING=OFF"]
    assert list(options_for(tmp_path, "meson")) == ["-Ddocs=disabled", "-Denable_tests=false"]
    assert list(options_for(tmp_path, "autotools")) == ["--disable-examples"]
    assert [system_for(tmp_path, tools) for tools in (["cmake"], ["meson"], [])] == [
        "cmake",
        "meson",
        "autotools",
    ]


def test_changes_to_a_written_library_stay_out_of_the_packages_recipe():
    def own(field, value):
        return RecipeChange(tuple(field.split(".")), value, "", of_library="one")

    changes = [own("version", "1.0"), own("source.debian", "one"), own("env.CFLAGS", "-O2 -a")]
    changes += only_new(pinned(), [own("version", "1.0"), own("env.CFLAGS", "-O2 -b")], changes)
    (library,) = written_libraries(changes)
    assert (len(changes), library.env) == (4, {"CFLAGS": "-O2 -a -b"})
    assert applied(pinned(), changes) == pinned()
