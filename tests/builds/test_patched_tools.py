"""What the guest's patches of other tools do where only a real container can show it."""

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
