"""Projects whose build succeeds, and whose wheel is worse than it should be."""

from pathlib import Path

from tests.support.projects import extension_project, log_of, members, record_of

OPTIMISED = "#if !(defined __OPTIMIZE__ && defined NDEBUG && GIVEN)\n#error flags were lost\n#endif"


def test_a_left_out_extension_fails_unless_allowed_and_a_new_test_compiles_nothing(yard):
    files = extension_project(top=OPTIMISED) | {"fast.c": "#include <yaml.h>\n"}
    files["setup.py"] = files["setup.py"].replace(")],", '), Extension("_fast", ["fast.c"], optional=True)],')
    env = {"CFLAGS": "-DGIVEN"}
    yard.add(files, env=env)
    outcome = yard.build(expect=1)
    assert "went on without it: _fast;" in outcome.err
    assert "yaml.h: No such file" in outcome.err

    fields = {"env": env, "build": {"may-fail": {"_f*": "tiny does the same"}, "before-all": "true"}}
    yard.add(files, test={"run": "false"}, **fields)
    outcome = yard.build(expect=1)
    (failed,) = outcome.json["jobs"]
    (rejected,) = (yard.root / ".rvwheels/rejected").iterdir()
    assert "_fast did not compile, and is left out: tiny does the same" in outcome.err
    assert f"kept as {rejected}" in outcome.err
    assert not yard.wheels
    content = rejected.read_bytes()

    yard.add(files, test={"run": "echo the new test ran"}, **fields)
    (job,) = yard.build().json["jobs"]
    (wheel,) = yard.wheels
    record = record_of(wheel)
    assert (job["status"], wheel.read_bytes(), rejected.exists()) == ("built", content, False)
    assert "the new test ran" in log_of(job)
    assert [step["name"] for step in record["steps"]] == [
        "fetch",
        "image",
        "patch",
        "audit",
        "test",
        "deliver",
    ]
    assert record["compiled_in"] == Path(failed["log"]).parent.name
    assert record["inputs"]["recipe"]["test"] == {"run": "echo the new test ran"}
    assert [pin["name"] for pin in record["requirements"]] == ["setuptools"]


# The library is package data, which setuptools puts in purelib when it has no extension to build.
CORE_SETUP = """\
from setuptools import setup
from wheel.bdist_wheel import bdist_wheel

class Platform(bdist_wheel):
    def finalize_options(self):
        super().finalize_options()
        self.root_is_pure = False

setup(name="Tiny.Core", version="2.0", packages=["core"], package_data={"core": ["*.so*"]},
      data_files=[("lib64", ["model.bin"])], cmdclass={"bdist_wheel": Platform})
"""
TWO_WHEELS = """\
gcc -shared -fPIC -Wl,-soname,libcore.so.1 vendor/one/one.c -o core/core/libcore.so.1
ln -s libcore.so.1 core/core/libcore.so
(cd core && python setup.py -q bdist_wheel -d "$WHEEL_DIR") &
python setup.py -q bdist_wheel -d "$WHEEL_DIR"
wait $!
"""


def test_one_build_by_an_old_backend_delivers_two_sound_distributions(yard):
    files = extension_project(
        top="int two(void);",
        answer="two()",
        more_sources={"vendor/two/two.c": "int two(void) { return 2; }"},
        setup="name='tiny', version='1.0', install_requires=['tiny-core']",
    )
    del files["pyproject.toml"]
    files |= {
        "vendor/one/one.c": "int one(void) { return 1; }",
        "vendor/one/COPYING": "One's terms.\n",
        "vendor/two/COPYING": "Two's terms.\n",
        "core/setup.py": CORE_SETUP,
        "core/core/__init__.py": "import ctypes\nlib = ctypes.CDLL(__path__[0] + '/libcore.so.1')\n",
        "core/model.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n",
    }
    build = {"driver": "script", "run": TWO_WHEELS, "requires": ["setuptools==68.2.2", "wheel==0.45.1"]}
    check = "python -c 'import core, tiny; assert core.lib.one() + tiny.answer() == 3'\n"
    check += 'test -f "$VIRTUAL_ENV/lib64/model.bin"'
    yard.add(
        files,
        build=build | {"also": ["Tiny.Core"]},
        test={"run": check},
        audit={"allow": {"lfs-pointer": {"model.bin": "nothing reads it"}}},
    )
    (job,) = yard.build().json["jobs"]

    tiny, core = yard.wheels
    assert job["wheels"] == [str(tiny), str(core)]
    assert core.name.startswith("tiny_core-2.0-cp313-")
    assert {"core/libcore.so.1", "tiny_core-2.0.data/data/lib64/model.bin"} < members(core).keys()
    for wheel, name, rules in ((tiny, "two", []), (core, "one", ["lfs-pointer", "duplicate-library"])):
        record, folder = record_of(wheel), "-".join(wheel.name.split("-")[:2]) + ".dist-info"
        vendored = [path for path in members(wheel) if "/vendored/" in path]
        assert vendored == [f"{folder}/licenses/vendored/vendor/{name}/COPYING"]
        assert [library["filename"] for library in record["bundled"]] == [f"vendor/{name}"]
        assert [each["rule"] for each in record["findings"] if each["wheel"] == wheel.name] == rules

    core.unlink()
    (again,) = yard.build().json["jobs"]
    assert (again["status"], again["wheels"]) == ("cached", job["wheels"])
    yard.run("publish", "--to", "dir:site", "--partial")
    assert sorted(path.name for path in yard.root.glob("site/**/*.whl")) == [tiny.name, core.name]
    assert core.name in (yard.root / "packages/tiny-core.yaml").read_text()
