"""From a project's own files to a recipe. tests/builds/test_checkouts.py builds such recipes."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.dispatch.checkout.planning import plan_project
from builder.dispatch.dispatcher import open_dispatch
from builder.dispatch.request import is_path, read_request
from builder.errors import InputError
from builder.pipeline.drivers import driver_for
from builder.pipeline.drivers.project_settings.installs import Installs
from builder.pipeline.environment.project import Project, project_in
from builder.pipeline.plan import Options
from builder.sources.tree import Trial
from builder.workspace import open_workspace
from tests.support.upstream import Repository, member, tarball, write_files

PROJECT = '[project]\nname = "Tiny"\nversion = "1.0"\n'


@pytest.fixture
def plan(tmp_path):
    def plan(text="", files=None, path=".", **options):
        write_files(tmp_path, {"pyproject.toml": PROJECT + text} | (files or {}))
        events = []
        options = Options(**{"image": "debian", "is_dry_run": True} | options)
        with open_dispatch(open_workspace(tmp_path), options, events.append) as run:
            build = plan_project(run, tmp_path / path)
        return build, "\n".join(event.text for event in events)

    return plan


@pytest.mark.parametrize(
    ("text", "variables", "options", "expected"),
    [
        ("", {}, {}, "cp313 cp314 cp315"),
        ('requires-python = ">=3.14"', {}, {"image": "manylinux"}, "cp314 cp314t cp315 cp315t"),
        ('[tool.cibuildwheel]\nbuild = "cp3{9,12,13,15}-*"', {}, {}, "cp313 cp315"),
        ('[tool.cibuildwheel]\nbuild = "cp313-*"', {"CIBW_BUILD": "cp312-*"}, {}, "cp312"),
        ('[tool.cibuildwheel.linux]\nskip = ["cp314-*riscv64", "*_i686"]', {}, {}, "cp313 cp315"),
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
repair-wheel-command = "auditwheel repair --exclude=libcuda.so -w out --strip {wheel} && abi3audit {wheel}"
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
        *("`-c pins.txt`", "`$EXTRA`", "`abi3audit {wheel}`"),
        "example.invalid/own",
    ):
        assert what in named
    assert not {"test-command", "before-build", "CIBW_BEFORE_TEST"} & set(named.replace(",", " ").split())
    assert "no test-command for cp314" in said


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("build-frontend = 'pip; args: --global-option=x'", "`--global-option=x` in build-frontend"),
        ("repair-wheel-command = 'auditwheel repair {wheel} && sh fix.sh'", "`sh fix.sh` in repair"),
        ("repair-wheel-command = 'python ci/repair.py {wheel} {dest_dir}'", "`python ci/repair.py"),
        ("repair-wheel-command = 'auditwheel repair -L .dylibs {wheel}'", "`-L` in repair"),
        ("repair-wheel-command = 'if x; then auditwheel repair {wheel}; fi'", "`if x; then"),
        ("before-all = 'yum install -y $(cat packages.txt)'", "is installed, and is no package's name"),
        ("environment-pass = ['FEATURES', 'UNSET', 'API_TOKEN']", "FEATURES is set and named"),
        ("environment = {PIP_INDEX_URL = 'http://127.0.0.1:1'}", "PIP_INDEX_URL in environment"),
        ("overrides = [{select = 'cp314-*', before-all = 'make'}]", "before-all differs between"),
    ],
)
def test_a_setting_that_changes_the_wheel_and_cannot_be_followed_stops(plan, monkeypatch, setting, problem):
    for name in ("FEATURES", "API_TOKEN"):
        monkeypatch.setenv(name, "all")
    with pytest.raises(InputError, match=problem) as failure:
        plan(f"[tool.cibuildwheel]\n{setting}")
    assert "TOKEN" not in failure.value.message


def test_the_frontends_settings_and_the_projects_constraints_are_followed(plan, tmp_path):
    settings = """
        [tool.cibuildwheel]
        build-frontend = {name = "build", args = ["-Ca=1", "--config-setting", "b=2", "-n", "-vv"]}
        config-settings = {a = "0"}
        environment = {PIP_CONSTRAINT = "/project/pins.txt", PIP_EXTRA_INDEX_URL = "http://127.0.0.1:1"}
    """
    build, _ = plan(settings, {"pins.txt": "cython==3.0.1  # why\n"})
    driver = driver_for(build.recipe, project_in(tmp_path, "."))
    assert driver.config_settings("cp313") == {"a": ["0", "1"], "b": "2"}
    assert driver.constraints("cp313") == ["cython==3.0.1"]
    assert build.recipe.extra_indexes == ("http://127.0.0.1:1",)


@pytest.mark.parametrize(
    ("script", "needed", "optional"),
    [
        (
            'if [ "$(uname -m)" = x86_64 ]; then yum install a; else yum install b; fi; yum install c',
            "b c",
            "",
        ),
        ("if [[ `arch` != aarch64 ]]\nthen yum install a\nelif x\nthen yum install b\nfi", "a", ""),
        (
            "if x; then yum install a; elif [ $A = i686 ]; then yum install b; else yum install c; fi",
            "a c",
            "",
        ),
        ("if [[ $AUDITWHEEL_ARCH == x86_64 || $AUDITWHEEL_ARCH == i686 ]]; then yum install a; fi", "", ""),
        ("if [ $ARCH = x86_64 ] || x; then yum install a; fi", "a", ""),
        ("if ! uname -m | grep -q x86; then yum install a; else yum install b; fi", "a", ""),
        ("[ $(uname -m) = x86_64 ] && yum install a; [ $(uname -m) = riscv64 ] && yum install b", "b", ""),
        ("test $ARCH != x86_64 || { yum install a; yum install b; }\nyum install c", "c", ""),
        (
            "case $(uname -m) in\nx86_64|i?86) yum install a;;\n*) yum install b;;\nesac; yum install c",
            "b c",
            "",
        ),
        ("case $A in riscv*) yum install a ;; *) yum install b ;; esac", "a", ""),
        ("case $MODE in fast) yum install a ;; *) yum install b ;; esac", "a b", ""),
        ("yum install a\n[ $(uname -m) = x86_64 ] || exit 0\nyum install b", "a", ""),
        ("die() { exit 1; }\nx || exit 1\nyum install a", "a", ""),
        ('P="a b"; if [ $ARCH = x86_64 ]; then P="$P c"; fi; yum install $P', "a b", ""),
        ("yum install a || true; yum install b", "b", "a"),
        ("(yum install a && yum install b) >/dev/null || echo no\nyum install c", "c", "a b"),
        ("yum install a ||\n yum install b", "", "a b"),
        ("yum install a || yum install a", "a", ""),
        ("yum install a || apk add a || exit 1", "a", ""),
    ],
)
def test_an_install_counts_only_if_riscv64_may_need_it(script, needed, optional):
    found = Installs(NOWHERE).scan(script)
    assert (found.packages["dnf"], found.optional_packages) == (needed.split(), optional.split())


def test_a_version_from_tags_sees_the_repository_from_inside_its_package(tmp_path):
    Repository(tmp_path).commit({"python/setup.py": ""})
    options = Options(image="debian", pythons=("cp313",), is_dry_run=True)
    with open_dispatch(open_workspace(tmp_path / "python"), options, lambda _: None) as run:
        source = plan_project(
            run,
            tmp_path / "python",
            "tiny",
        ).recipe.source
    assert (source.path, source.subdir, source.workdir) == ("..", "python", "python")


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
        ("cp314", "cp315"),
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
        request = read_request(open_workspace(tmp_path), texts, options, everything=has_other_work)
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
        return open_workspace(tmp_path).settings.log_analyzer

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
    *(
        "if",
        "then",
        "else",
        "fi",
        "case",
        "in",
        ")",
        ";;",
        "esac",
        "{",
        "}",
        "||",
        "=",
        "x86_64",
        "A=1",
        "$A",
    ),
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


def test_an_unpacked_sdists_pkg_info_answers_without_an_engine(plan, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    files = {"pyproject.toml": "", "setup.py": "raise SystemExit", "PKG-INFO": "Name: Tiny\nVersion: 3.1\n"}
    build, said = plan(files=files)
    assert (build.label, build.unsure_of) == ("tiny 3.1", ("name", "version"))
    assert "only its build" not in said
