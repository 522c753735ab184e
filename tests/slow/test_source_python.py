"""`nox -s source-python`: the first run compiles CPython."""

import pytest

from tests.support.projects import Yard, extension_project, record_of, warm_cache

LIMITED = {
    "extension": "py_limited_api=LIMITED, define_macros=[('Py_LIMITED_API', '0x030D0000')] * LIMITED",
    "setup": "options={'bdist_wheel': {'py_limited_api': 'cp313'}} if LIMITED else {}",
}


@pytest.mark.timeout(3600)
def test_free_threaded_python_is_compiled_once_and_builds_apart_from_abi3(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    yard = Yard(tmp_path)
    files = extension_project(**LIMITED)
    files["setup.py"] = "import sys\nLIMITED = 't' not in sys.abiflags\n" + files["setup.py"]
    check = "python -c 'import bz2, ctypes, lzma, sqlite3, ssl, zlib, tiny; assert tiny.answer() == 42'"
    yard.add(files, pythons=["cp313", "cp313t", "cp314"], build={"kind": "abi3"}, test={"run": check})
    yard.build()
    assert [wheel.name.split("-")[2:4] for wheel in yard.wheels] == [["cp313", "abi3"], ["cp313", "cp313t"]]
    tested = [[test["python"] for test in record_of(wheel)["tested"]] for wheel in yard.wheels]
    assert tested == [["cp313", "cp314"], ["cp313t"]]

    again = yard.run(
        "run",
        "--image=debian",
        "--python=cp313t",
        "--",
        "python",
        "-c",
        "import sys; print(sys._is_gil_enabled())",
    )
    assert again.out == "False\n"
    assert "compiling" not in again.err


@pytest.mark.timeout(3600)
def test_a_module_may_turn_the_gil_on_only_if_upstreams_does(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    yard = Yard(tmp_path)
    flags = ("--image=debian", "--python=cp313t", "--tests=smoke")
    yard.add()
    assert "importing tiny turns the GIL on, and upstream has no wheel" in yard.build("tiny", *flags).err

    yard.run("new", "markupsafe==3.0.2")
    assert "GIL" not in yard.build("markupsafe", *flags).err

    spoil = "sed -i s/Py_MOD_GIL_NOT_USED/Py_MOD_GIL_USED/ src/markupsafe/_speedups.c"
    with (yard.root / "recipes/markupsafe.yaml").open("a") as recipe:
        recipe.write(f"build: {{before-all: {spoil}}}\n")
    assert (
        "turns the GIL on, which upstream's wheel does not" in yard.build("markupsafe", *flags, expect=1).err
    )
