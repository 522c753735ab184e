"""Projects whose build succeeds, and whose wheel is worse than it should be."""

from pathlib import Path

from tests.support.projects import extension_project, log_of, record_of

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
    assert f"is kept as {rejected}" in outcome.err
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
