"""A folder that cannot be read is an error. It never counts as empty."""

import pytest

from tests.support.machine import unprivileged
from tests.support.releases import Shop
from tests.support.upstream import write_files

PUBLISH = "publish --to dir:public"


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.recipe(versions=["1.0", "2.0"])
    shop.wheel(copyleft_sources=[shop.source()])
    shop.publish()
    shop.wheel(version="2.0")
    write_files(tmp_path, {"patches/demo/2.0/README": ""})
    return shop


@pytest.mark.parametrize(
    ("folder", "mode", "command", "code"),
    [
        ("packages", 0o000, "index --out site", 3),
        ("packages", 0o000, "matrix", 3),
        ("packages", 0o555, PUBLISH, 3),
        ("recipes", 0o000, "matrix", 3),
        ("patches/demo/2.0", 0o000, PUBLISH, 2),
        ("patches/demo/2.0", 0o000, "lint", 2),
        ("wheelhouse/sources/libgpl", 0o000, PUBLISH, 3),
        ("public/files/demo", 0o300, PUBLISH, 3),
    ],
)
def test_the_folder_is_named_and_nothing_is_written(shop, folder, mode, command, code):
    (shop.root / folder).chmod(mode)
    said = unprivileged(*command.split(), cwd=shop.root, expect=code).text
    (shop.root / folder).chmod(0o755)
    assert folder in said
    assert "Permission denied" in said
    assert not (shop.root / "site/index.html").exists()
    assert not list(shop.public.rglob("demo-2.0*"))
