"""Wheels and sdists that hold only metadata, on a folder index. pip and uv accept them."""

import io
import zipfile

from tests.support.upstream import FolderIndex, sha256

RISCV = "cp313-cp313-manylinux_2_39_riscv64"
X86 = "cp313-cp313-manylinux_2_17_x86_64"


def metadata(name, version, requires=(), python=None):
    extras = {text.rpartition("extra == ")[2].strip("'") for text in requires if "extra == " in text}
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {python}"] if python else []
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    return "\n".join([*lines, *(f"Requires-Dist: {text}" for text in requires), ""])


def wheel_bytes(name, version, requires=(), tag="py3-none-any", python=None):
    content, info = io.BytesIO(), f"{name}-{version}.dist-info"
    files = {
        "METADATA": metadata(name, version, requires, python),
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {'-'.join(tag.split('-')[-3:])}\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(content, "w") as archive:
        for file, text in files.items():
            archive.writestr(zipfile.ZipInfo(f"{info}/{file}"), text)
    return content.getvalue()


def add_wheel(index, name, version, *requires, tag="py3-none-any", python=None, attributes="", pep658=False):
    """`tag` may start with a build number. Returns the file."""
    filename = f"{name}-{version}-{tag}.whl"
    text = metadata(name, version, requires, python).encode()
    attributes += f' data-core-metadata="sha256={sha256(text)}"' if pep658 else ""
    index.add(name, filename, wheel_bytes(name, version, requires, tag, python), attributes)
    if pep658:
        (index.path / name / f"{filename}.metadata").write_bytes(text)
    return index.path / name / filename


def add_source(index, name, version, *requires, **options):
    """Returns the sdist's sha256. Its backend needs nothing, so pip can ask it for the metadata."""
    backend = (
        "import pathlib, shutil\n"
        "def prepare_metadata_for_build_wheel(folder, config_settings=None):\n"
        f"    info = pathlib.Path(folder, '{name}-{version}.dist-info')\n"
        "    info.mkdir()\n"
        "    shutil.copy('PKG-INFO', info / 'METADATA')\n"
        "    return info.name\n"
    )
    files = {
        "PKG-INFO": metadata(name, version, requires),
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": backend,
    }
    return index.add_sdist(name, version, files, **options)


def application_index(folder):
    """Versions 1 and 2 of `web`, which is pure, of `fast`, which it needs, and of `db`, behind an extra."""
    index = FolderIndex(folder)
    for version in ("1", "2"):
        add_wheel(index, "web", version, "fast", "db; extra == 'sql'")
        add_wheel(index, "fast", version, tag=RISCV)
        add_source(index, "fast", version)
        add_source(index, "db", version)
    return index
