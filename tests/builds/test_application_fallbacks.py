"""`build -r` where a native build, or a whole Python, cannot be had."""

from tests.support.projects import extension_project
from tests.support.release_files import add_wheel, metadata
from tests.support.upstream import FolderIndex

ONLY_OLDER = '#if PY_MINOR_VERSION > 13\n#error "too new"\n#endif'


def add_native(index, name, *, pure=False, top="", requires=()):
    """For x86_64 on cp313, with an empty wheel: ours lacks nothing that it has."""
    files = extension_project(name, top=top, dependencies=requires)
    index.add_sdist(name, "1.0", files | {"PKG-INFO": metadata(name, "1.0", requires)})
    add_wheel(index, name, "1.0", *requires, tag="cp313-cp313-manylinux_2_17_x86_64")
    if pure:
        add_wheel(index, name, "1.0", *requires)


def test_a_pure_wheel_stands_in_for_a_failed_build_and_an_unsupported_python_is_skipped(yard, monkeypatch):
    index = FolderIndex(yard.root / "index")
    monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", index.url)
    add_native(index, "rvwbroken", pure=True, top="#error never")
    add_native(index, "rvwnative", top=ONLY_OLDER, requires=["rvwbroken"])
    (yard.root / "r.txt").write_text("rvwnative\n")

    outcome = yard.build("-r", "r.txt", "--image=debian", "--no-port", "--out=app")
    rows = [
        (row["name"], row["python"], row["from"], row["is_fallback"]) for row in outcome.json["requirements"]
    ]
    assert rows == [("rvwbroken", "cp313", "pure", True), ("rvwnative", "cp313", "build", False)]
    assert "rvwbroken 1.0 could not be built for cp313, so its pure wheel is taken" in outcome.err
    assert list(outcome.json["skipped_pythons"]) == ["cp314", "cp315"]

    use = "import rvwnative; print(rvwnative.answer())"
    assert yard.run("run", "--image=debian", "--install=app", "--", "python", "-c", use).out == "42\n"
