import io
import zipfile

import pytest

from tests.support.projects import extension_project, log_of, members, record_of
from tests.support.release_files import RISCV, add_source, add_wheel, wheel_bytes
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


FOR_APPLICATION = ["-r", "r.txt", "--image=debian", "--python=cp313"]


def add_base(index, version):
    """A pure package that says its version, as a library's headers do."""
    content = io.BytesIO(wheel_bytes("rvwbase", f"{version}.0"))
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("rvwbase.py", f"LAYOUT = {version}")
    index.add("rvwbase", f"rvwbase-{version}.0-py3-none-any.whl", content.getvalue())


def addon(build_requirement):
    """Its import fails unless it finds the rvwbase that it was compiled with."""
    check = 'if (PyRun_SimpleString("import rvwbase; assert rvwbase.LAYOUT == " LAYOUT)) return NULL;'
    files = extension_project(
        "rvwaddon",
        requires=[build_requirement],
        dependencies=["rvwbase"],
        on_import=check,
        extension="""define_macros=[('LAYOUT', f'"{rvwbase.LAYOUT}"')]""",
    )
    return files | {"setup.py": "import rvwbase\n" + files["setup.py"]}


def bases_of(wheel):
    record = record_of(wheel)
    pins = [*record["requirements"], *record["tested"][0]["requirements"]]
    return [pin["version"] for pin in pins if pin["name"] == "rvwbase"]


def test_a_wheel_is_built_and_tested_with_the_applications_versions(yard):
    index = FolderIndex(yard.root / "index")
    for version in (1, 2):
        add_base(index, version)
    yard.add(addon("rvwbase"), name="rvwaddon")

    def build(pin, **options):
        write_files(yard.root, {"r.txt": f"--extra-index-url {index.url}\nrvwaddon\nrvwbase=={pin}"})
        return yard.build(*FOR_APPLICATION, **options)

    build("1.0")
    assert bases_of(yard.wheels[0]) == ["1.0", "1.0"]
    assert build("1.0").json["jobs"] == []
    assert "its wheel in the folder was built with rvwbase 1.0, not 2.0" in build("2.0").err
    assert bases_of(yard.wheels[0]) == ["2.0", "2.0"]

    yard.add(addon("rvwbase>=2"), name="rvwaddon")
    refusal = build("1.0", expect=1)
    assert "using rvwbase 2.0, as the application's 1.0 does not fit here" in refusal.err
    assert refusal.err.count("failed in step test") == 1 and "all wheels are there" not in refusal.err


def test_a_wheel_whose_patches_have_changed_is_not_taken_from_the_wheelhouse(yard):
    yard.add(name="rvwlow")
    yard.add(extension_project(dependencies=["rvwlow"]), test={"run": "python -c 'import rvwlow'"})
    write_files(yard.root, {"r.txt": "rvwlow"})
    yard.build("rvwlow")
    for word, arguments in (("please", FOR_APPLICATION), ("wish", ["tiny"])):
        patch = f"--- a/LICENSE\n+++ b/LICENSE\n@@ -1 +1 @@\n-Do as you like.\n+Do as you {word}.\n"
        write_files(yard.root, {"patches/rvwlow/1.0/0001-licence.patch": patch})
        outcome = yard.build(*arguments)
        assert "without patches/rvwlow/1.0/0001-licence.patch as it is now" in outcome.err
        assert any(word.encode() in content for content in members(yard.wheels[0]).values())


def test_two_libraries_under_one_name_fail_the_folder(yard):
    for number, name in enumerate(("rvwleft", "rvwright")):
        files = extension_project(
            name,
            top="int engine(void);",
            answer="engine()",
            extension=f"libraries=['engine'], library_dirs=['{name}_lib'], "
            f"runtime_library_dirs=['$ORIGIN/{name}_lib']",
            setup=f"packages=['{name}_lib'], package_data={{'': ['*.so']}}",
        )
        files |= {f"{name}_lib/__init__.py": "", "engine.c": f"int engine(void) {{ return {number}; }}"}
        compiling = f"cc -shared -fPIC -Wl,-soname,libengine.so engine.c -o {name}_lib/libengine.so"
        yard.add(files, name=name, build={"before-each": compiling})
    write_files(yard.root, {"r.txt": "rvwleft\nrvwright"})
    said = yard.build(*FOR_APPLICATION, expect=1).err
    assert "two different libraries are named libengine.so" in said
    assert "rvwleft_lib/libengine.so in rvwleft-1.0" in said and "in rvwright-1.0" in said
    assert not list(yard.root.glob("wheelhouse/*.txt"))


def test_a_files_config_settings_reach_the_backend(yard):
    yard.add(extension_project(top="#ifndef ASKED\n#error no settings\n#endif"))
    options = "-C--build-option=build_ext -C--build-option=-DASKED"
    write_files(yard.root, {"r.txt": f"tiny {options}"})
    yard.build(*FOR_APPLICATION)
    write_files(yard.root, {"r.txt": "tiny"})
    assert "built with other config settings" in yard.build(*FOR_APPLICATION, expect=1).err


def test_a_projects_requirements_are_built_apart_from_its_release(yard):
    index = FolderIndex(yard.root / "index")
    index.add_sdist("rvwruntime", "1.0", extension_project("rvwruntime"))
    project = write_files(yard.root / "project", extension_project(dependencies=["rvwruntime"]))
    env = {"RVWHEELS_EXTRA_INDEXES": index.url, "RVWHEELS_IMAGE": "debian", "RVWHEELS_PYTHONS": "cp313"}
    yard.build(project, env=env)
    (wheel,) = yard.wheels
    assert wheel.name.startswith("tiny-")
    assert [each.name[:10] for each in yard.root.glob(".rvwheels/requirements/*.whl")] == ["rvwruntime"]
    assert [job["status"] for job in yard.build(project, env=env).json["jobs"]] == ["cached"]
    assert "building rvwruntime" not in yard.run("test", wheel, env=env).err
    assert yard.wheels == [wheel]


@pytest.mark.parametrize("known_from", ["its recipe", "its wheel"])
def test_jobs_side_by_side_build_an_abi3_requirement_once(yard, known_from):
    index = FolderIndex(yard.root / "index")
    limited = "#define Py_LIMITED_API 0x030D0000\n"
    if known_from == "its recipe":
        files = extension_project("rvwabi", extension="py_limited_api=True")
        yard.add(files | {"rvwabi.c": limited + files["rvwabi.c"]}, name="rvwabi", build={"kind": "abi3"})
    else:
        options = "options={'bdist_wheel': {'py_limited_api': 'cp313'}}"
        files = extension_project("rvwabi", extension="py_limited_api=True", setup=options)
        index.add_sdist("rvwabi", "1.0", files | {"rvwabi.c": limited + files["rvwabi.c"]})
    yard.add(extension_project(requires=["rvwabi"]), pythons=["cp313", "cp314"], extra_indexes=[index.url])

    assert yard.build("tiny", "--jobs=2").err.count("building rvwabi 1.0 first") == 1
    assert len(list(yard.root.glob(".rvwheels/runs/*/rvwabi-*.log"))) == 1
    assert ["-".join(wheel.name.split("-")[:4]) for wheel in yard.wheels] == [
        "rvwabi-1.0-cp313-abi3",
        "tiny-1.0-cp313-cp313",
        "tiny-1.0-cp314-cp314",
    ]


def test_a_pure_sdist_that_an_application_needed_is_verified(yard):
    index = FolderIndex(yard.root / "index")
    setup = "from setuptools import setup\nsetup(name='rvwpure', version='1.0', py_modules=['rvwpure'])"
    index.add_sdist("rvwpure", "1.0", {"setup.py": setup, "rvwpure.py": "", "LICENSE": "Do as you like."})
    write_files(yard.root, {"r.txt": "rvwpure"})
    env = {"RVWHEELS_EXTRA_INDEXES": index.url}
    yard.build("-r", "r.txt", "--image=debian", "--python=cp313", env=env)
    assert "py3-none-any.whl: identical" in yard.run("verify", "rvwpure", env=env).out
