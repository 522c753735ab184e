"""Which vendored folders of a really compiled project get their licences into its wheel."""

import tarfile

import pytest

from builder.sources.copyleft import collect_copyleft_sources
from builder.wheel.licenses.collected import CollectedLicenses
from builder.wheel.licenses.vendored import pack_vendored, read_code_tree, with_vendored
from tests.support.audit_wheels import INFO, MODULE, packed, tool
from tests.support.upstream import write_files

MAIN = """\
#include <string.h>
#include "inline/inline.h"
#include <fetched.h>
#include "api.h"
int bare(void);
int main_part(void) { return bare() + api() + INLINE + FETCHED; }
"""
CODE = {
    "src/python/m.c": MAIN,
    "src/vendor/bare/bare.c": "int bare(void) { return 1; }",
    "src/vendor/named/named.c": "int named(void) { return 1; }",
    "src/vendor/named/private.h": "",
    "src/CMakeLists.txt": "add_subdirectory(vendor/named)",
    "src/vendor/unused/CMakeLists.txt": "add_library(unused unused.c)",
    "src/vendor/api/api.h": "int api(void);",
    "src/vendor/api/api.c": '#include "deps/deep é/deep.h"\nint api(void) { return DEEP; }',
    "src/vendor/api/deps/deep é/deep.h": "#define DEEP 1",
    "src/vendor/inline/include/inline/inline.h": "#define INLINE 1",
    "resources/fetched/fetched.h": "#define FETCHED 1",
    "src/vendor/unused/unused.c": '#include "include/unused/string.h"',
    "src/vendor/unused/include/unused/string.h": "",
    "src/tests/framework/framework.h": "",
    "src/tests/test.c": '#include "framework/framework.h"',
}
COMPILED = {
    "resources/fetched/LICENSES/MIT.txt",
    "vendor/api/LICENSE.md",
    "vendor/api/NOTICE",
    "vendor/api/deps/deep é/MIT-LICENSE",
    "vendor/bare/COPYING",
    "vendor/named/LICENSE",
    "vendor/inline/Copyright.txt",
}
OTHERS = {
    "LICENSE",
    "python/LICENSE",
    "vendor/unused/LICENSE",
    "tests/framework/LICENSE",
    "vendor/api/license.py",
}


def collected(folder, *flags, shipped=None):
    texts = {name if name.startswith("resources/") else f"src/{name}": name for name in COMPILED | OTHERS}
    write_files(folder, CODE | texts)
    (folder / "src/vendor/bare/LICENSE.link").symlink_to(folder / "src/LICENSE")
    sources = [folder / f"src/vendor/{name}/{name}.c" for name in ("bare", "api", "named")]
    search = [
        f"-I{folder}/{name}" for name in ("src/vendor/api", "src/vendor/inline/include", "resources/fetched")
    ]
    tool(
        "gcc", "-shared", "-fPIC", "-o", folder / "m.so", folder / "src/python/m.c", *sources, *search, *flags
    )
    wheel = packed(folder, {MODULE: folder / "m.so"} | (shipped or {}))
    tree = read_code_tree(folder / "src", "python")
    return with_vendored(CollectedLicenses(), tree, wheel)


@pytest.mark.parametrize("flag", ["-g0", "-s", "-flto"])
def test_what_was_compiled_or_included_is_bundled_and_nothing_else(tmp_path, flag):
    found = collected(tmp_path, flag)
    assert {text.decode() for text in found.texts.values()} == COMPILED
    assert found.texts["vendored/vendor/api/deps/deep__/MIT-LICENSE"]
    listed = {library.filename: library.license_files for library in found.bundled}
    assert listed["vendor/bare"] == ("vendored/vendor/bare/COPYING",)


def test_a_text_that_the_project_ships_itself_is_not_added_again(tmp_path):
    found = collected(tmp_path, shipped={f"{INFO}/licenses/bare.txt": "vendor/bare/COPYING"})
    assert {text.decode() for text in found.texts.values()} == COMPILED - {"vendor/bare/COPYING"}


def test_copyleft_code_is_marked_and_its_source_is_packed_the_same_every_time(tmp_path):
    write_files(tmp_path, {"src/vendor/bare/COPYING.LESSER": "GNU LESSER GENERAL\n PUBLIC LICENSE\n"})
    (owed,) = (library for library in collected(tmp_path).bundled if library.copyleft)
    assert owed.filename == "vendor/bare"

    def packed_source(cache):
        (source,) = collect_copyleft_sources(
            [owed],
            tmp_path / cache,
            tmp_path / "sources",
            lambda *it: pack_vendored(it[0], tmp_path / "src", it[1]),
        )
        return source.files

    (file,) = packed_source("cache")
    (tmp_path / "src/vendor/bare/bare.c").touch()
    assert packed_source("another") == (file,)
    with tarfile.open(tmp_path / "sources/bare" / file.filename) as archive:
        assert f"bare-{owed.source_version}/bare.c" in archive.getnames()
