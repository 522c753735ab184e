"""`build -r`, as far as it goes without an engine."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builder.dispatch.application.resolving import Application, provenance, remarks, require_solved
from builder.errors import InputError
from builder.pipeline.plan import Options
from builder.sources.index.target import usual_target
from builder.workspace import open_workspace
from tests.support.release_files import RISCV, X86, add_source, add_wheel, application_index
from tests.support.upstream import FolderIndex, sha256, web_server, write_files

OTHER = "0" * 64


@pytest.fixture
def index(tmp_path, monkeypatch):
    index = application_index(tmp_path / "index")
    monkeypatch.setenv("RVWHEELS_INDEX_URL", index.url)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.chdir(tmp_path)
    return index


def read(index, text, name="requirements.txt"):
    root = write_files(index.path.parent, {name: text})
    return Application.read(open_workspace(root), Options(pythons=("cp313",)), [name], [])


def listed(index, text, name="requirements.txt"):
    (resolution,) = read(index, text, name).forecast()
    require_solved([resolution])
    return sorted(f"{choice.candidate} {provenance(choice.candidate)}" for choice in resolution.choices)


def hash_of(index, filename):
    return sha256((index.path / filename.partition("-")[0] / filename).read_bytes())


@settings(max_examples=20)
@given(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", " ", "\t", "  # caf\xe9 -r x", "\n\n"]),
    st.sampled_from([" ", "", "\t", " \\\n    "]),
)
def test_the_way_a_file_was_saved_changes_nothing(tmp_path_factory, encoding, ending, trailer, gap):
    lines = [f"Web[SQL]{gap}>=1,{gap}<2", f"absent{gap};{gap}sys_platform == 'win32'", "--pre"]
    text = "".join(f"{line}{trailer}\n" for line in lines).replace("\n", ending)
    root = write_files(tmp_path_factory.mktemp("saved"), {"r.txt": text.encode(encoding)})
    files = Application.read(open_workspace(root), Options(), [str(root / "r.txt")], []).requirements
    wanted = files.wanted_for(usual_target("debian", "cp313"))
    assert [str(item) for item, _ in wanted.requirements] == ["Web[SQL]<2,>=1"]
    assert wanted.rules.prereleases


def test_options_choose_between_wheels_and_sources(index):
    add_source(index, "fast", "3")
    assert listed(index, "fast") == ["fast 3 build"]
    assert (
        listed(index, "--prefer-binary\nfast")
        == listed(index, "--only-binary :all:\nfast")
        == ["fast 2 index"]
    )
    assert listed(index, "--no-binary :all:\nweb\nfast<3") == ["fast 2 build", "web 2 pure"]
    assert listed(index, "--only-binary :all:\n--no-binary DB,x\ndb\nfast") == ["db 2 build", "fast 2 index"]


def test_links_includes_and_variables_are_followed(index, monkeypatch):
    monkeypatch.setenv("LIMIT", "2")
    own = add_wheel(FolderIndex(index.path.parent / "sub/vendor"), "own", "1")
    assert listed(index, "--no-index\n-f vendor/own\nown", "sub/r.txt") == ["own 1 pure"]
    pages = {"/a/limits.txt": b"-c next.txt", "/a/next.txt": b"db<${LIMIT}"}
    with web_server(lambda request: (200, {}, pages[request.path])) as address:
        assert listed(index, f"-c {address}/a/limits.txt\ndb") == ["db 1 build"]
    for line in (f"./sub/vendor/own/{own.name}", f"own @ {own.as_uri()} ; os_name == 'posix'", own.as_uri()):
        assert listed(index, line) == ["own 1 pure"]
    assert listed(index, "web\nindex/fast/fast-1.tar.gz") == ["fast 1 build", "web 2 pure"]


def test_only_a_file_with_a_listed_hash_is_used(index):
    wheel, sdist = hash_of(index, f"fast-1-{RISCV}.whl"), hash_of(index, "fast-1.tar.gz")
    both = f"fast==1 \\\n    --hash=sha256:{sdist} \\\n\t--hash sha256:{wheel.upper()}\n    # via web"
    assert listed(index, both) == ["fast 1 index"]
    assert listed(index, f"fast==1 --hash=sha256:{sdist}") == ["fast 1 build"]
    longer = hashlib.sha512((index.path / "fast/fast-1.tar.gz").read_bytes()).hexdigest()
    assert listed(index, f"fast==1 --hash=sha512:{longer}") == ["fast 1 build"]
    with pytest.raises(InputError, match=r"requirements.txt:1 needs fast==1, but .* has one of its hashes"):
        listed(index, f"fast==1 --hash=sha256:{OTHER}")
    write_files(
        index.path.parent, {"recipes/fast.yaml": f"name: fast\nversions: {{'1': {{sha256: '{OTHER}'}}}}"}
    )
    application = read(index, f"fast==1 --hash=sha256:{sdist}")
    with pytest.raises(InputError, match=r"another fast-1\.tar\.gz than the recipe"):
        application.plan(application.forecast())


def test_a_lock_is_followed_and_what_it_lacks_is_added(index):
    add_wheel(index, "fast", "1", tag=X86)

    def package(filename, more=""):
        name, version = filename.removesuffix(".tar.gz").split("-")[:2]
        file = f'{{path = "index/{name}/{filename}", hashes = {{sha256 = "{hash_of(index, filename)}"}}}}'
        files = f"wheels = [{file}]" if filename.endswith(".whl") else f"sdist = {file}"
        return f'[[packages]]\nname = "{name}"\nversion = "{version}"\n{files}\n{more}\n'

    head = 'lock-version = "1.0"\ncreated-by = "test"\n'
    lock = (
        head + package("web-1-py3-none-any.whl") + package("db-1.tar.gz", "marker = 'os_name == \"posix\"'")
    )
    lock += package("db-2.tar.gz", "marker = 'os_name == \"nt\"'")
    assert listed(index, f"\ufeff{lock}", "pylock.toml") == ["db 1 build", "fast 2 index", "web 1 pure"]
    assert "which the lock lacks" in next(remarks(read(index, lock, "pylock.toml").forecast()[0]))
    foreign = head + package(f"fast-1-{X86}.whl")
    assert listed(index, foreign, "pylock.toml") == ["fast 1 index"]
    assert "with no hash to check" in next(remarks(read(index, foreign, "pylock.toml").forecast()[0]))
    for text, problem in (
        (f'requires-python = "<3.12"\n{lock}', "is not for cp313"),
        (f'{head}[[packages]]\nname = "app"\ndirectory = {{path = "."}}', "app is not a wheel or an sdist"),
        ("[project]", "not a pylock.toml"),
    ):
        with pytest.raises(InputError, match=problem):
            listed(index, text, "pylock.toml")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("db=1", '"db=1": = is not a valid operator'),
        ("--frobnicate", "no such option"),
        ("-r absent.txt", "absent.txt: No such file"),
        ("-r ./requirements.txt", "includes itself"),
        ("-e .", "is not a wheel or an sdist"),
        ("db --config-settings fast", "expected KEY=VALUE"),
        ("db @ git+https://me:secret@127.0.0.1/db", "is not a wheel or an sdist"),
        ("db==1 --hash=sha256:abc", "is not a hash"),
        ("db; os_name ~= 'a'", "cannot be evaluated"),
    ],
)
def test_a_bad_line_is_named(index, line, problem):
    with pytest.raises(InputError, match=rf"^requirements\.txt:2: .*{problem}") as failure:
        listed(index, f"web\n{line}\n")
    assert "secret" not in failure.value.message


def test_all_packages_that_cannot_be_had_are_named_at_once(index):
    add_wheel(index, "closed", "1", tag=X86)
    with pytest.raises(InputError) as failure:
        listed(index, "closed\ntypo\ndb>1\ndb<2\n--require-hashes\nfast")
    assert [line[:44] for line in failure.value.message.splitlines()] == [
        "requirements.txt:1 needs closed, which has n",
        "requirements.txt:2 needs typo, but there is ",
        "requirements conflict: requirements.txt:3 ne",
        "--require-hashes is set, and fast 2 has no h",
    ]


def test_a_file_with_hashes_that_lacks_a_dependency_of_riscv64_is_refused(index):
    wheel = add_wheel(index, "picky", "1", "fast; platform_machine == 'riscv64'")
    line = f"picky==1 --hash=sha256:{sha256(wheel.read_bytes())}"
    assert listed(index, line) == ["fast 2 index", "picky 1 pure"]
    with pytest.raises(InputError, match="picky 1 needs fast on riscv64, but the file"):
        listed(index, f"--require-hashes\n{line}")


@pytest.mark.parametrize("platform", ["manylinux_2_41_riscv64", "linux_riscv64"])
def test_a_wheel_that_does_not_promise_to_run_on_the_oldest_glibc_is_built_instead(
    index, monkeypatch, platform
):
    monkeypatch.setenv("RVWHEELS_IMAGE", "debian")
    add_wheel(index, "db", "2", tag=f"cp313-cp313-{platform}")
    assert listed(index, "db") == ["db 2 build"]


def test_a_hash_of_upstreams_sdist_is_not_met_by_a_fork(index):
    recipe = f"name: db\nsource: {{git: fork}}\nversions: {{'1': {{commit: '{OTHER[:40]}'}}}}"
    write_files(index.path.parent, {"recipes/db.yaml": recipe})
    application = read(index, f"db==1 --hash=sha256:{hash_of(index, 'db-1.tar.gz')}")
    with pytest.raises(InputError, match=r"another db-1\.tar\.gz than the recipe"):
        application.plan(application.forecast())


def test_the_project_itself_is_left_out_and_its_dependencies_are_not(index):
    add_wheel(index, "app", "99")
    add_wheel(index, "plugin", "1", "app")
    project = '[project]\nname = "App"\ndependencies = ["fast<2"]\n'
    extras = '[project.optional-dependencies]\nall = ["app[sql]"]\nsql = ["db"]\nunused = ["web"]'
    write_files(index.path.parent, {"pyproject.toml": project + extras})
    assert listed(index, "-e .[all]\nplugin") == ["db 2 build", "fast 1 index", "plugin 1 pure"]
    write_files(index.path.parent, {"pyproject.toml": '[project]\nname = "app"\ndynamic = ["dependencies"]'})
    with pytest.raises(InputError, match="only a build can tell what the project"):
        listed(index, "-e .")
