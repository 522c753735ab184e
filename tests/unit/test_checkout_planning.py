"""From a project's own files to a recipe. tests/builds/test_checkouts.py builds such recipes."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.authoring.checkout.planning import plan_project
from builder.authoring.checkout.request import find_projects, is_path
from builder.errors import InputError
from builder.pipeline.drivers import driver_for
from builder.pipeline.drivers.cibuildwheel.installs import Installs
from builder.pipeline.environment.project import Project, project_in
from builder.pipeline.plan import Options
from builder.pipeline.run import open_run
from builder.sources.tree import Trial
from builder.workspace import open_workspace
from tests.support.upstream import Repository, member, tarball, write_files

PROJECT = '[project]\nname = "Tiny"\nversion = "1.0"\n'


@pytest.fixture
def plan(tmp_path):
    def plan(text="", files=None, path=".", **options):
        write_files(tmp_path, {"pyproject.toml": PROJECT + text} | (files or {}))
        events = []
        options = Options(**{"image": "debian"} | options)
        with open_run(open_workspace(tmp_path), options, events.append, None) as run:
            build = plan_project(run, tmp_path / path, dry_run=True)
        return build, "\n".join(event.text for event in events)

    return plan


@pytest.mark.parametrize(
    ("text", "variables", "options", "expected"),
    [
        ("", {}, {}, "cp313 cp314"),
        ('requires-python = ">=3.14"', {}, {"image": "manylinux"}, "cp314 cp314t cp315 cp315t"),
        ('[tool.cibuildwheel]\nbuild = "cp3{9,12,13,15}-*"', {}, {}, "cp313 cp315"),
        ('[tool.cibuildwheel]\nbuild = "cp313-*"', {"CIBW_BUILD": "cp312-*"}, {}, "cp312"),
        ('[tool.cibuildwheel.linux]\nskip = ["cp314-*riscv64", "*_i686"]', {}, {}, "cp313"),
        ('[tool.rvwheels]\npythons = ["cp312", "cp313"]', {"CIBW_SKIP": "cp313*"}, {}, "cp312"),
        ('[tool.cibuildwheel]\nskip = "*riscv64"', {}, {"pythons": ("cp314",)}, "cp314"),
    ],
)
def test_the_project_selects_the_pythons(plan, monkeypatch, text, variables, options, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    build, _ = plan(text, **options)
    assert build.pythons == tuple(expected.split())
    assert build.recipe.build.cibuildwheel_variables == {}


def test_selecting_nothing_is_an_error_unless_it_is_allowed(plan, monkeypatch):
    monkeypatch.setenv("CIBW_BUILD", "*_x86_64")
    with pytest.raises(InputError, match="select no Python"):
        plan()
    monkeypatch.setenv("CIBW_ALLOW_EMPTY", "1")
    assert plan()[0] is None


SETTINGS = """
[tool.cibuildwheel]
build = "cp3{9,12,13,14}-*"
free-threaded-support = true
audit-command = "touch /tmp/x"
environment-pass = ["TOKEN"]
environment = {PIP_CONSTRAINT = "pins.txt"}
manylinux-riscv64-image = "example.invalid/own"
manylinux-x86_64-image = "manylinux2014"
before-all = "yum install -y zlib-devel libffi-devel || apk add libffi-dev; bash {project}/ci/more.sh"
before-build = "pip install -c pins.txt 'cython>=3' $EXTRA"
repair-wheel-command = "auditwheel repair --exclude=libcuda.so -w {dest_dir} --strip {wheel} && sign {wheel}"
test-requires = "-r tests/requirements.txt"
test-command = "pytest"
test-skip = "cp314-*"
[tool.cibuildwheel.macos]
before-all = "brew install libffi"
[[tool.cibuildwheel.overrides]]
select = "*-musllinux*"
before-all = "apk add git"
[[tool.cibuildwheel.overrides]]
select = "cp314-*"
before-all = "true"
inherit.before-build = "append"
before-build = "python -m pip install -U six"
"""
FILES = {
    "ci/more.sh": "#!/bin/sh\r\ndnf -y install \\\r\n  postgresql-devel >/dev/null 2>&1\r\ncurl -O x\r\n",
    "tests/requirements.txt": "\ufeffpytest==8 \\\r\n --hash=sha256:0 # why\r\n"
    "-r ../tests/requirements.txt\n.[all]",
}


def test_each_setting_is_followed_or_named(plan, monkeypatch, tmp_path):
    for name in ("CIBW_ARCHS_LINUX", "CIBW_TEST_COMMAND_MACOS", "CIBW_TEST_COMAND", "CIBW_BEFORE_TEST"):
        monkeypatch.setenv(name, "true")
    build, said = plan(SETTINGS, FILES)
    recipe = build.recipe
    assert (build.label, build.origin, recipe.source.path) == ("tiny 1.0", "none", ".")
    assert recipe.system_packages == recipe.test.system_packages
    assert recipe.system_packages.apt == ("zlib1g-dev", "libffi-dev", "libpq-dev")
    assert (recipe.repair.exclude, recipe.repair.strip) == (("libcuda.so",), True)

    driver = driver_for(recipe, project_in(tmp_path, "."))
    assert [driver.requirements(python)[1:] for python in build.pythons] == [
        ["cython>=3"],
        ["cython>=3", "six"],
    ]
    tests = driver.test_plan("cp313")
    assert (tests.requires, tests.extras) == (("pytest==8",), ("all",))
    assert not driver.test_plan("cp314").script

    named = " ".join(line.split(": ")[1] for line in said.splitlines() if ": left out " in line)
    for what in (
        *("free-threaded-support", "audit-command", "environment-pass", "manylinux-x86_64-image", "[macos]"),
        *("CIBW_ARCHS_LINUX", "CIBW_TEST_COMMAND_MACOS", "CIBW_TEST_COMAND", "*-musllinux*", "cp39", "cp312"),
        *("before-all for cp314", "`-c pins.txt`", "`$EXTRA`", "`curl`", "`sign {wheel}`", "PIP_CONSTRAINT"),
        "example.invalid/own",
    ):
        assert what in named
    assert not {"test-command", "before-build", "CIBW_BEFORE_TEST"} & set(named.replace(",", " ").split())
    assert "no test-command for cp314" in said


def test_recipe_fields_adjust_the_rest(plan, tmp_path):
    own = """
        [tool.rvwheels]
        jobs = 1
        system-packages.apt = ["libffi-dev"]
        build = {network = true}
        test = {run = "own", requires = ["six"]}
    """
    build, said = plan(SETTINGS + own, FILES, image=None)
    assert (build.origin, build.image) == ("project", "example.invalid/own")
    assert build.recipe.system_packages.apt == ("libffi-dev",)
    tests = driver_for(build.recipe, project_in(tmp_path, ".")).test_plan("cp313")
    assert (tests.script, tests.requires) == ("own", ("pytest==8", "six"))
    assert "curl" not in said and "jobs" not in said and "test.run replaces them" in said


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[tool.cibuildwheel]\ntest-comand = 'x'", "Perhaps you meant 'test-command'"),
        ("[tool.cibuildwheel]\nenvironment = 'A=\"'", "not shell assignments"),
        ("[tool.cibuildwheel]\nbefore-all = 1.5", "wrong type"),
        ("[tool.cibuildwheel]\noverrides = 1", r"\[tool.cibuildwheel\] in the project's pyproject.toml"),
        ("[tool.cibuildwheel]\ntest-groups = ['none']", "dependency-groups"),
        ("[tool.rvwheels]\nbuild.netwrk = true", 'did you mean "network"'),
        ("[tool.rvwheels]\nbuild.run = 'make'", "is for the script driver"),
        ("[tool.rvwheels]\nsource.path = '/'", 'cannot set "source"'),
        ("requires-python = 'new'", "the Pythons that the project requires"),
        ("[", "pyproject.toml cannot be read"),
    ],
)
def test_a_fault_names_the_project_and_the_cause(plan, text, problem):
    with pytest.raises(InputError, match=f"inner: .*{problem}"):
        plan(files={"inner/pyproject.toml": PROJECT + text}, path="inner")


def test_an_sdist_is_pinned_and_its_own_file_of_settings_is_read(plan):
    sdist = tarball(
        member("x-2/PKG-INFO", "Metadata-Version: 2.1\nName: other\nVersion: 2.0RC1\n"),
        member("x-2/setup.py", "raise SystemExit"),
        member("x-2/cibuildwheel.toml", b"\xef\xbb\xbf[tool.cibuildwheel]\r\nskip = 'cp313-*'\r\n"),
    )
    build, _ = plan(files={"a:b.tar.gz": sdist}, path="a:b.tar.gz")
    assert (build.label, build.pythons, build.recipe.source.url) == (
        "other 2.0rc1",
        ("cp314",),
        "./a:b.tar.gz",
    )
    assert build.recipe.sha256


def test_a_package_of_a_larger_repository_gets_all_of_it(plan, tmp_path):
    Repository(tmp_path).commit({"python/pyproject.toml": PROJECT})
    source = plan(path="python")[0].recipe.source
    assert (source.path, source.subdir) == (".", "python")
    Repository(tmp_path / "other").commit({"python/pyproject.toml": PROJECT})
    source = plan(path="other/python")[0].recipe.source
    assert (source.path, source.subdir) == ("./other", "python")
    source = plan(files={"untracked/pyproject.toml": PROJECT}, path="untracked")[0].recipe.source
    assert (source.path, source.subdir) == ("./untracked", None)


def test_which_arguments_are_projects(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"tiny/setup.py": "", "a.zip": ""}))
    paths, names = (
        ". .. ./tiny tiny/ a/b x-1.tar.gz a.zip",
        "tiny zope.zip a==1.* a[b]>=1 a@https://b/c.tar.gz",
    )
    assert [text for text in f"{paths} {names}".split() if is_path(text)] == paths.split()

    def found(*texts, source=None, has_other_work=False):
        options = Options(trial=Trial(source=source))
        request = find_projects(open_workspace(tmp_path), texts, options, has_other_work=has_other_work)
        return request.paths, request.specs, bool(request.options.trial)

    tiny = tmp_path / "tiny"
    assert found() == ((), (), False)
    assert found("./tiny", "tiny") == ((tiny,), ("tiny",), False)
    assert found(source=tiny) == ((tiny,), (), False)
    assert found("tiny", source=tiny) == ((tiny,), (), True)
    write_files(tmp_path, {"pyproject.toml": PROJECT})
    assert found() == ((tmp_path,), (), False)
    assert found(has_other_work=True) == ((), (), False)
    write_files(tmp_path, {"recipes/tiny.yaml": ""})
    assert found() == ((), (), False)
    assert found("tiny", source=tiny) == ((), ("tiny",), True)
    with pytest.raises(InputError, match="no such folder"):
        found("./missing")


def test_a_checkout_cannot_name_a_command_for_the_host(tmp_path, monkeypatch):
    write_files(tmp_path, {"pyproject.toml": PROJECT + "[tool.rvwheels]\nlog-analyzer = 'sh evil'"})

    def analyzer():
        request = find_projects(open_workspace(tmp_path), [str(tmp_path)], Options(), has_other_work=False)
        return request.workspace.settings.log_analyzer

    assert analyzer() is None
    monkeypatch.setenv("RVWHEELS_LOG_ANALYZER", "mine")
    assert analyzer() == "mine"


NOWHERE = Project(Path(__file__).parent / "missing", ".")
WORDS = [
    "pip",
    "install",
    "yum",
    "-r",
    "-c",
    "sh",
    ".",
    "'",
    '"',
    "\\",
    "\n",
    "&&",
    "(",
    ">",
    "#",
    "a.sh",
    "\0",
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=12))
def test_any_script_can_be_scanned(words):
    found = Installs(NOWHERE).scan(" ".join(words))
    assert "install" in words or not (found.requirements or found.packages["dnf"])


@given(
    st.lists(st.sampled_from(["six", "a[b]>=1,<2", "c; os_name == 'posix'"]), max_size=3),
    st.sampled_from(["pip", "A=1 python3 -I -m pip -q", "if x; then /bin/pip3.13", "true && (uv pip"]),
    st.sampled_from(["", "-U", "--only-binary :all:", "--only-binary=:all:"]),
    st.sampled_from(["", " 2>&1 | tee log", "; echo pip install other", " # pip install other"]),
)
def test_requirements_are_found_however_pip_is_called(requirements, pip, option, rest):
    script = f"{pip} install {option} {shlex.join(requirements)}{rest}"
    found = Installs(NOWHERE).scan(script)
    assert (found.requirements, found.unknown) == (requirements, [])
