import os
from pathlib import Path

from tests.support.projects import extension_project, log_of, members, record_of

CHECK = {"run": "python -c 'import tiny; assert tiny.answer() == 42'"}


def test_c_project_gives_a_tested_wheel_for_each_python_and_then_needs_no_engine(yard):
    yard.add(pythons=["cp313", "cp314"], test=CHECK)
    outcome = yard.build()
    jobs = outcome.json["jobs"]
    assert [(job["python"], job["status"]) for job in jobs] == [("cp313", "built"), ("cp314", "built")]
    assert [Path(job["wheels"][0]) for job in jobs] == yard.wheels
    for job, wheel in zip(jobs, yard.wheels, strict=True):
        assert wheel.name.endswith("manylinux_2_39_riscv64.whl")
        assert wheel.stat().st_uid == os.getuid()
        record = record_of(wheel)
        assert record["acceleration"]["used"] == "exact"
        assert [(test["python"], test["cpu"]) for test in record["tested"]] == [(job["python"], "sifive-u54")]
        assert [pin["name"] for pin in record["requirements"]] == ["setuptools"]
        assert {"build", "repair", "licenses", "audit", "test"} < {step["name"] for step in record["steps"]}
        assert "import tiny: ok" in log_of(job)
        assert f"tiny 1.0 {job['python']}: build " in outcome.err

    no_engine = {"DOCKER_HOST": f"unix://{yard.root}/nothing.sock"}
    assert [job["status"] for job in yard.build(env=no_engine).json["jobs"]] == ["cached", "cached"]
    assert "nothing answers" in yard.build("tiny", "--force", env=no_engine, expect=3).err


def test_cpp_project_has_the_same_bytes_with_the_twin_and_emulated(yard):
    part = "#include <array>\nint part() { return std::array<int, 2>{40, 2}.front(); }\n"
    files = extension_project(
        language="cpp", top="int part();", answer="part() + 2", more_sources={"part.cpp": part}
    )
    yard.add(files, test=CHECK)
    (twin,) = yard.build().json["jobs"][0]["wheels"]
    emulated = yard.build("tiny", "--accel", "off", "--out", "emulated")
    (wheel,) = emulated.json["jobs"][0]["wheels"]
    assert "the compiler is emulated" in emulated.err
    assert record_of(wheel)["acceleration"]["used"] == "emulated"
    assert members(wheel) == members(twin)
    assert Path(wheel).read_bytes() == Path(twin).read_bytes()


def test_one_failing_python_costs_no_other_its_wheel(yard):
    top = "#if PY_MINOR_VERSION == 14\n#include <yaml.h>\n#endif"
    yard.add(extension_project(top=top), pythons=["cp313", "cp314"])
    outcome = yard.build(expect=1)
    built, failed = outcome.json["jobs"]
    assert (built["status"], failed["status"], failed["wheels"]) == ("built", "failed", [])
    assert [wheel.name.split("-")[2] for wheel in yard.wheels] == ["cp313"]
    for expected in ("failed in step build", "yaml.h: No such file", "libyaml-dev", Path(failed["log"]).name):
        assert expected in outcome.err


def test_falling_back_to_pure_python_fails(yard):
    yard.add(extension_project(top="#error broken", extension="optional=True"))
    assert "fell back to pure Python" in yard.build(expect=1).err
    assert not yard.wheels


def test_dynamic_requirements_are_installed_by_the_host(yard):
    files = extension_project(setup="setup_requires=['iniconfig'], cmdclass={'build_ext': Late}")
    late = "from setuptools.command.build_ext import build_ext\n"
    late += "class Late(build_ext):\n    def run(self):\n        import iniconfig\n        super().run()\n"
    yard.add(files | {"setup.py": late + files["setup.py"]})
    yard.build()
    assert [pin["name"] for pin in record_of(yard.wheels[0])["requirements"]] == ["iniconfig", "setuptools"]


def test_a_changed_source_file_is_the_only_one_compiled_again(yard):
    def project(number):
        return extension_project(
            top="int part(void);",
            answer="part()",
            more_sources={"part.c": f"int part(void) {{ return {number}; }}"},
        )

    yard.add(project(41))
    yard.build()
    assert record_of(yard.wheels[0])["cache"]["compiler_misses"] == 2
    yard.add(project(42), test=CHECK)
    assert yard.build().json["jobs"][0]["status"] == "built"
    use = record_of(yard.wheels[0])["cache"]
    assert use == {"compiler_hits": 1, "compiler_misses": 1, "downloaded_bytes": 0}
