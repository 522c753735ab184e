"""The loop of editing and debugging: `--debug-info`, `test WHEEL -- COMMAND` and `run --install`."""

from tests.support.projects import extension_project, members, write_files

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


def test_debug_sections_are_left_out_unless_asked_for_and_the_symbols_stay(yard):
    yard.add(
        extension_project(top="int kept_symbol(void) { return 1; }", extension="extra_compile_args=['-g3']")
    )
    yard.build()
    module = module_of(yard.wheels[0])
    assert b".debug_" not in module and b".symtab" in module
    yard.build("tiny", "--debug-info")
    assert b".debug_line" in module_of(yard.wheels[0])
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
