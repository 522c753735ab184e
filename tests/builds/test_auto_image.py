"""`--image auto`, with the registry's address on a closed port."""

from tests.support.projects import extension_project, record_of, write_files

SAID = "using the debian image: cannot pull image manylinux"


def test_the_built_in_image_stands_in_and_does_not_complete_a_release(yard):
    yard.add(image=None, pythons=[])
    outcome = yard.build()
    assert outcome.err.count(SAID) == 1
    assert [(job["python"], job["status"]) for job in outcome.json["jobs"]] == [
        ("cp313", "built"),
        ("cp314", "built"),
        ("cp315", "built"),
    ]
    assert record_of(yard.wheels[0])["image"]["name"] == "debian"
    assert "no wheel for cp312, cp314t" in yard.run("publish", "--to=dir:public", expect=2).err
    assert not (yard.root / "packages").exists()

    named = yard.build("tiny", "--image=debian")
    assert SAID not in named.err and {job["status"] for job in named.json["jobs"]} == {"cached"}
    yard.run("publish", "--to=dir:public")


def test_a_checkout_an_application_and_a_shell_get_it_too(yard):
    write_files(yard.root / "tiny", extension_project())
    assert SAID in yard.build("./tiny", "--python=cp313").err
    (yard.root / "requirements.txt").write_text("packaging\n")
    assert SAID in yard.build("-r", "requirements.txt", "--python=cp313", "--out=application").err
    assert list((yard.root / "application").glob("packaging-*.whl"))
    shell = yard.run("run", "--", "uname", "-m")
    assert SAID in shell.err and shell.out == "riscv64\n"


def test_no_registry_is_asked_for_a_build_that_is_needless_or_only_planned(yard):
    yard.add(image=None)
    assert "pulling" not in yard.build("packaging").err
    assert "pulling" not in yard.build("tiny", "--dry-run").err
