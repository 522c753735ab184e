from tests.support.projects import extension_project, log_of, record_of
from tests.support.release_files import RISCV, add_source, add_wheel
from tests.support.upstream import FolderIndex, write_files


def test_requirements_without_a_wheel_are_built_first_from_a_recipe_or_an_sdist(yard):
    index = FolderIndex(yard.root / "index")
    index.add_sdist("rvwruntime", "1.0", extension_project("rvwruntime"))
    yard.add(name="rvw_tool")
    files = extension_project(
        requires=["rvw_tool"],
        dependencies=["rvwruntime"],
        answer="ANSWER",
        extension="define_macros=[('ANSWER', rvw_tool.answer())]",
    )
    files["setup.py"] = "import rvw_tool\n" + files["setup.py"]
    check = "python -c 'import rvwruntime, tiny; assert tiny.answer() == rvwruntime.answer()'"
    yard.add(files, extra_indexes=[index.url], test={"run": check})

    refusal = yard.build("tiny", "--no-build-deps", expect=1)
    assert "rvw-tool has no riscv64 wheel for cp313" in refusal.err
    assert not yard.wheels

    outcome = yard.build()
    assert "building rvw_tool 1.0 first" in outcome.err
    assert [(job["name"], job["status"]) for job in outcome.json["jobs"]] == [
        (name, "built") for name in ("rvw-tool", "rvwruntime", "tiny")
    ]
    record = record_of(yard.wheels[-1])
    assert [pin["name"] for pin in record["requirements"]] == ["rvw-tool", "setuptools"]
    assert [pin["name"] for pin in record["tested"][0]["requirements"]] == ["rvwruntime"]

    yard.add(extension_project("rvw_tool", answer="43"), name="rvw_tool")
    yard.build("rvw_tool")
    assert "failed in step test" in yard.build(expect=1).err


def test_a_cycle_shows_its_chain(yard):
    for name, needed in (("rvw_a", "rvw_b"), ("rvw_b", "rvw_c"), ("rvw_c", "rvw_a")):
        yard.add(extension_project(name, requires=[needed]), name=name)
    assert "rvw-a -> rvw-b -> rvw-c -> rvw-a" in yard.build("rvw_a", expect=1).err


def test_a_pin_that_excludes_a_tools_wheels_is_reported_at_once_and_can_be_overridden(yard):
    index = FolderIndex(yard.root / "index")
    add_source(index, "rvwmake", "3.0")
    add_wheel(index, "rvwmake", "4.1", tag="py3-none-manylinux_2_31_riscv64")
    files = extension_project(requires=["rvwmake<4"])
    for build, problem in (
        ({}, "the project needs rvwmake<4, which excludes every riscv64 wheel"),
        ({"requires": ["rvwmake>=4.1"]}, "the project needs rvwmake<4; the recipe needs rvwmake>=4.1"),
    ):
        yard.add(files, extra_indexes=[index.url], build=build)
        outcome = yard.build(expect=1)
        assert problem in outcome.err and 'add "rvwmake>=4.1" to build.overrides' in outcome.err
        assert [job["name"] for job in outcome.json["jobs"]] == ["tiny"]

    yard.add(files, extra_indexes=[index.url], build={"overrides": ["rvwmake>=4.1"]})
    yard.build()
    assert record_of(yard.wheels[0])["requirements"][0]["version"] == "4.1"


def test_a_requirements_file_gets_a_folder_that_pip_installs_from(yard):
    index = FolderIndex(yard.root / "index")
    add_wheel(index, "rvwweb", "2.0", "rvwcore; extra == 'db'")
    add_wheel(index, "rvwweb", "0.1")
    add_wheel(index, "rvwlate", "1.0", tag=RISCV)
    # Without a PKG-INFO, only the build shows that it needs rvwlate.
    pin = index.add_sdist("rvwcore", "1.0", extension_project("rvwcore", dependencies=["rvwlate"]))
    lines = [f"--extra-index-url {index.url}", "rvwweb[db]", f"rvwcore==1.0 --hash=sha256:{pin}"]
    write_files(yard.root, {"r.txt": "\n".join(lines)})
    arguments = ["-r", "r.txt", "--image=debian", "--python=cp313", "--out=out"]

    def sources(outcome):
        return [f"{row['name']} {row['version']} {row['from']}" for row in outcome.json["requirements"]]

    outcome = yard.build(*arguments)
    assert sources(outcome) == ["rvwcore 1.0 build", "rvwlate 1.0 index", "rvwweb 2.0 pure"]
    assert [(job["name"], job["status"]) for job in outcome.json["jobs"]] == [("rvwcore", "built")]
    assert "Successfully installed rvwcore-1.0 rvwlate-1.0 rvwweb-2.0" in log_of(outcome.json["installs"][0])
    assert len(list((yard.root / "out").glob("*.whl"))) == 3
    assert sources(yard.build(*arguments, "--dry-run"))[0] == "rvwcore 1.0 wheelhouse"
