"""The loop of editing and debugging: `--debug-info`, `test WHEEL -- COMMAND` and `run --install`."""

import re

from tests.support.projects import extension_project, members, record_of, write_files

SETTINGS = """
[tool.cibuildwheel]
test-requires = ["packaging"]
test-command = "python {project}/tests/check.py"
test-environment = {GREETING = "hello"}
"""
ANSWER = "import tiny, packaging; print(tiny.answer())"


def module_of(wheel):
    (module,) = (data for name, data in members(wheel).items() if name.endswith(".so"))
    return module


def test_debug_sections_are_left_out_unless_asked_for_and_then_show_the_line_of_a_crash(yard):
    files = extension_project(answer="*(volatile int *)8", extension="extra_compile_args=['-g3']")
    busy = "timeout 3 sha256sum /dev/zero || true"
    yard.add(files, build={"before-all": busy})
    yard.build()
    module = module_of(yard.wheels[0])
    assert b".debug_" not in module and b".symtab" in module
    assert record_of(yard.wheels[0])["emulated"]["programs"]["sha256sum"] > 1

    yard.build("tiny", "--debug-info")
    crash = ("debug", "python", "-c", "import tiny; tiny.answer()")
    assert re.search(
        r"#0 .*answer .* at tiny\.c:3", yard.run("test", yard.wheels[0], "--", *crash, expect=1).out
    )
    unasked = yard.run("test", yard.wheels[0], "--", *crash[1:], expect=1).err
    assert re.search(
        r"native backtrace:\s+#0 answer at \S*tiny\.c:3 in tiny\.cpython.*\s+#1 .* in python", unasked
    )
    yard.run("publish", "--to=dir:public")


def test_a_command_replaces_the_tests_and_a_shell_starts_with_the_wheel_and_its_requirements(yard):
    files = extension_project(dependencies=["packaging"]) | {"tests/check.py": "import tiny"}
    files["pyproject.toml"] += SETTINGS
    write_files(yard.root / "tiny", files)
    yard.build("./tiny", "--image=debian", "--python=cp314")
    (wheel,) = yard.wheels

    write_files(yard.root / "tiny", {"tests/new.py": f"{ANSWER}; import os; print(os.environ['GREETING'])"})
    assert yard.run("test", wheel, "--", "python", "tests/new.py").out.startswith("42\nhello\n")
    failed = yard.run("test", wheel, "--json", "--", "sh", "-c", 'exit "$0"', "7", expect=1)
    assert "the command exited with code 7" in failed.err and yard.wheels == [wheel]

    assert yard.run("run", "--image=debian", "--install", wheel, "--", "python", "-c", ANSWER).out == "42\n"
    assert "is not for cp313" in yard.run("run", "--install", wheel, "--python=cp313", expect=2).err
