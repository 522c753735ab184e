"""What the guest's patches of other tools do where only a real container can show it."""

import shutil
from pathlib import Path

import builder
from tests.support.projects import extension_project, log_of

# A real riscv64 extension module, in the place of one that Cython might ship without its source.
PLANT = """
site=$(dirname "$(command -v python)")/../lib/python3.13/site-packages
cp "$(python -S -c 'import _bz2; print(_bz2.__file__)')" "$site/Cython/"
"""


def test_a_module_of_cython_without_source_sends_the_build_to_the_emulated_python(yard):
    files = extension_project(requires=["cython"])
    yard.add(files | {"setup.py": "import Cython._bz2\n" + files["setup.py"]}, build={"before-each": PLANT})
    assert "the build imports Cython._bz2, which takes the emulated Python" in log_of(
        yard.build().json["jobs"][0]
    )


def test_a_library_that_repair_bundles_but_does_not_list_fails_the_job(yard, tmp_path_factory):
    copy = shutil.copytree(Path(builder.__file__).parent, tmp_path_factory.mktemp("altered") / "builder")
    script = copy / "guest/repair/repair.py"
    script.write_text(script.read_text().replace("json.dumps(dict(copies))", '"{}"'))
    files = extension_project(top="int one(void);", answer="one()", extension='libraries=["one"]')
    library = 'mkdir "$PREFIX/lib"; echo "int one(void) { return 1; }" | cc -shared -fPIC -xc - -o "$PREFIX/lib/libone.so"'
    yard.add(files, build={"before-each": library})
    outcome = yard.build(env={"PYTHONPATH": copy.parent}, expect=1)
    assert "repair bundled libone-" in outcome.err and "but listed nothing" in outcome.err
    assert not yard.wheels
