"""Porting tiny projects, each with faults that real ones have."""

import pytest

from tests.support.projects import extension_project, record_of
from tests.support.release_files import add_wheel
from tests.support.upstream import FolderIndex, write_files

TARGET = ("--image", "debian", "--python", "cp313", "--json")


@pytest.fixture
def index(yard, monkeypatch):
    index = FolderIndex(yard.root / "index")
    monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", index.url)
    return index


def test_bare_name_is_ported_and_port_writes_what_was_learnt(yard, index):
    files = extension_project(
        "rvwported",
        top="#include <yaml.h>",
        answer="*yaml_get_version_string()",
        on_import="int unused;",
        extension="libraries=['yaml'], extra_compile_args=['-Wall', '-Werror']",
    )
    index.add_sdist("rvwported", "1.0", files)
    outcome = yard.run("build", "rvwported", *TARGET)
    assert [job["status"] for job in outcome.json["jobs"]] == ["built"]
    record = record_of(yard.wheels[0])
    assert record["recipe_origin"] == "port"
    assert record["inputs"]["recipe"]["system-packages"] == {"apt": ["libyaml-dev"], "dnf": ["libyaml-devel"]}
    assert not (yard.root / "recipes").exists()

    (package,) = yard.run("port", "rvwported", *TARGET).json["packages"]
    assert (package["status"], package["attempts"]) == ("ported", 1)
    text = (yard.root / "recipes/rvwported.yaml").read_text()
    assert "- libyaml-dev  # the build needs yaml.h\n" in text
    assert "-Wno-error=unused-variable" in text
    again = yard.run("build", "rvwported", *TARGET)
    assert "using the workspace's recipe" in again.err
    assert again.json["jobs"][0]["status"] == "cached"


def test_a_wheel_cached_from_a_recipe_serves_a_folder_without_that_recipe(yard, index):
    index.add_sdist("rvwshared", "1.0", extension_project("rvwshared"))
    yard.run("port", "rvwshared", *TARGET)
    yard.run("build", "rvwshared", "--force", *TARGET)
    application = write_files(yard.root / "application", {"r.txt": "rvwshared"})
    (yard.root / "recipes/rvwshared.yaml").unlink()

    outcome = yard.run("build", "-r", application / "r.txt", "--out", application, *TARGET)

    assert [job["status"] for job in outcome.json["jobs"]] == ["cached"]
    (wheel,) = application.glob("*.whl")
    assert record_of(wheel)["recipe_origin"] == "none"


def test_recipe_that_fails_is_only_edited_when_asked(yard):
    files = extension_project()
    yard.add(files | {"setup.py": "import pkg_resources\n" + files["setup.py"]})
    path = yard.root / "recipes/tiny.yaml"
    before = path.read_text()
    (package,) = yard.run("port", "tiny", "--json").json["packages"]
    assert '+    - "setuptools<82"  # the build imports pkg_resources' in package["edit"]
    assert path.read_text() == before
    yard.run("port", "tiny", "--write")
    assert path.read_text().startswith(before)
    assert yard.build().json["jobs"][0]["status"] == "cached"


def test_a_use_of_the_network_that_is_no_download_is_left_to_a_person(yard, index):
    files = extension_project("rvwstuck")
    files["setup.py"] = "import socket; socket.getaddrinfo('downloads.invalid', 80)"
    index.add_sdist("rvwstuck", "1.0", files)
    (package,) = yard.run("port", "rvwstuck", *TARGET, expect=1).json["packages"]
    assert (package["status"], package["attempts"], package["recipe"]) == ("stuck", 1, None)
    assert "[needs-network]" in package["reason"]
    assert "a person must decide" in package["reason"]


def test_a_default_python_that_upstream_does_not_support_is_skipped_and_blocks_no_release(yard, index):
    top = '#if PY_MINOR_VERSION > 14\n#error "too new"\n#endif'
    index.add_sdist("rvwported", "1.0", extension_project("rvwported", top=top))
    for python in ("cp313", "cp314"):
        add_wheel(index, "rvwported", "1.0", tag=f"{python}-{python}-win_amd64")

    jobs = yard.build("rvwported", "--image=debian").json["jobs"]
    assert [job["status"] for job in jobs] == ["built", "built", "skipped"]
    assert "upstream ships no wheel of rvwported 1.0 for cp315" in jobs[2]["reason"]
    assert "too new" in jobs[2]["reason"]
    yard.run("publish", "--to=dir:public")

    for flag, code in (("--only-python=cp315", 0), ("--python=cp315", 1)):
        yard.build("rvwported==1.0", "--image=debian", "--no-port", flag, expect=code)


def test_a_python_that_fails_costs_the_others_none_of_the_projects_settings(yard, index):
    top = "#if PY_MINOR_VERSION == 14\n#error not yet\n#endif"
    files = extension_project("rvwported", top=top)
    files["pyproject.toml"] += (
        '[tool.cibuildwheel]\nconfig-settings = {"--build-option" = "--build-number=7"}\n'
    )
    index.add_sdist("rvwported", "1.0", files)
    outcome = yard.run("build", "rvwported", "--image=debian", "--python=cp313,cp314", "--json", expect=1)
    assert [job["status"] for job in outcome.json["jobs"]] == ["built", "failed"]
    (wheel,) = yard.wheels
    assert record_of(wheel)["inputs"]["recipe"]["build"]["config-settings"]
    assert "trying again without" not in outcome.err
