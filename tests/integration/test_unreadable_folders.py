"""A folder that cannot be read is an error. It never counts as empty."""

import os
import subprocess

import pytest

from tests.support.cli import COMMAND
from tests.support.releases import Shop
from tests.support.upstream import write_files

# Without these two capabilities, permissions hold for root too.
AS_ANY_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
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
    ("folder", "mode", "command"),
    [
        ("packages", 0o000, "index --out site"),
        ("packages", 0o000, "matrix"),
        ("packages", 0o555, PUBLISH),
        ("recipes", 0o000, "matrix"),
        ("patches/demo/2.0", 0o000, PUBLISH),
        ("patches/demo/2.0", 0o000, "lint"),
        ("wheelhouse/sources/libgpl", 0o000, PUBLISH),
        ("public/files/demo", 0o300, PUBLISH),
    ],
)
def test_the_folder_is_named_and_nothing_is_written(shop, folder, mode, command):
    (shop.root / folder).chmod(mode)
    done = subprocess.run(
        [*AS_ANY_USER, *COMMAND, *command.split()], cwd=shop.root, capture_output=True, text=True
    )
    (shop.root / folder).chmod(0o755)
    assert done.returncode != 0
    assert folder in done.stdout + done.stderr
    assert "Permission denied" in done.stdout + done.stderr
    assert not (shop.root / "site/index.html").exists()
    assert not list(shop.public.rglob("demo-2.0*"))
