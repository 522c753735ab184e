"""One wheel for each version and Python: in the wheelhouse, in a publication and at the target."""

import shutil

import pytest

from builder.errors import FailedError, InputError
from builder.record import read_record, record_path
from builder.release.wheelhouse import deliver
from builder.sources.index.listing import Indexes
from tests.support.releases import Shop
from tests.support.upstream import write_files

OLDER_GLIBC = "manylinux_2_31_riscv64"
PATCHED = {"patches": [{"filename": "a.patch", "sha256": ""}]}
LATER = "2026-02-01T00:00:00Z"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "stays"),
    [
        ({}, {"platform": OLDER_GLIBC}, False),
        ({"tag": "1-cp313-cp313"}, {}, False),
        ({"name": "Demo", "tag": "cp312-abi3"}, {"inputs": PATCHED}, False),
        ({"tag": "cp312-abi3"}, {"tag": "cp313-abi3"}, True),
        ({"tag": "cp313-cp313t"}, {}, True),
        ({"version": "2.0"}, {}, True),
        ({}, {"platform": OLDER_GLIBC, "trial": "pull request 1"}, True),
    ],
)
def test_a_delivered_wheel_takes_the_place_of_an_earlier_build(shop, old, new, stays):
    earlier, wheel = shop.wheel(**old), Shop(shop.root / "job").wheel(**new)
    deliver(wheel, read_record(record_path(wheel)), shop.wheelhouse)
    assert (shop.wheelhouse / wheel.name).exists()
    assert earlier.exists() == record_path(earlier).exists() == stays


def test_of_two_wheels_for_one_python_only_the_later_is_published(shop):
    shop.wheel()
    shop.wheel(platform=OLDER_GLIBC)
    with pytest.raises(InputError, match="serve the same Python"):
        shop.publish()
    later = shop.wheel(platform=OLDER_GLIBC, finished_at=LATER)
    assert list(shop.publish()) == [later.name]


def test_a_wheel_is_refused_once_its_patches_or_its_source_have_changed(shop):
    shop.recipe()
    shop.wheel()
    write_files(shop.root, {"patches/demo/1.0/a.patch": "fix"})
    with pytest.raises(InputError, match=r"was built without patches/demo/1\.0/a\.patch"):
        shop.publish()
    shop.wheel(inputs=PATCHED | {"recipe": {"sha256": "1" * 64}})
    with pytest.raises(InputError, match="from another source"):
        shop.publish()
    shop.wheel(inputs=PATCHED)
    assert shop.publish(dry_run=True)
    shutil.rmtree(shop.root / "patches")
    with pytest.raises(InputError, match=r"with a\.patch, which is gone"):
        shop.publish()


@pytest.mark.parametrize("forgotten", ["public", "packages"])
def test_a_second_wheel_for_a_published_python_needs_a_build_tag(shop, forgotten):
    first = shop.wheel()
    shop.publish()
    first.unlink()
    shutil.rmtree(shop.root / forgotten)
    shop.wheel(platform=OLDER_GLIBC)
    with pytest.raises(FailedError, match="is published already, for the same Python"):
        shop.publish()


@pytest.mark.parametrize(("replacement", "yanked"), [({}, False), ({"platform": OLDER_GLIBC}, True)])
def test_a_replaced_wheel_is_yanked_if_its_tags_would_win(shop, replacement, yanked):
    first = shop.wheel()
    shop.publish()
    second = shop.wheel(tag="1-cp313-cp313", **replacement)
    shop.publish()
    expected = {first.name: f"replaced by {second.name}" if yanked else None, second.name: None}
    for files in (shop.release().files, Indexes((f"{shop.public}/simple",)).files("demo")):
        assert {file.filename: file.yank_reason for file in files} == expected


def test_a_wheel_for_a_further_python_may_serve_published_ones_too(shop):
    first = shop.wheel(tag="cp314-abi3")
    shop.publish(partial=True)
    first.unlink()
    shop.wheel(tag="cp313-abi3")
    shop.publish()
    assert [file.yank_reason for file in shop.release().files] == [None, None]
