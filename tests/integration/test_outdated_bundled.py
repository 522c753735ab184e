"""`outdated --bundled`, against Debian's real archive."""

from tests.support.cli import rvwheels
from tests.support.projects import warm_cache
from tests.support.releases import Shop


def test_only_wheels_that_installers_still_take_and_that_have_an_update_are_named(tmp_path):
    shop, env = Shop(tmp_path), {"RVWHEELS_CACHE": warm_cache(tmp_path / "cache")}

    def release(name, bundled, tag="cp313-cp313"):
        library = {"filename": "libcrypto.so.3", "package": "libssl3t64", "version": bundled}
        shop.recipe(name)
        wheel = shop.wheel(name, tag=tag, image={"name": "debian"}, bundled=[library])
        shop.publish()
        wheel.unlink()

    def listed():
        return rvwheels("outdated", "--bundled", "--json", cwd=tmp_path, env=env).json["wheels"]

    release("demo", "3.5.1-1")
    release("other", "3.5.1-1")
    rvwheels("yank", "other==1.0", "--reason=old", cwd=tmp_path)
    (wheel,) = listed()
    (library,) = wheel["libraries"]
    assert (wheel["name"], wheel["build_tag"], library["bundled"]) == ("demo", "1", "3.5.1-1")

    offline = env | {"RVWHEELS_DEBIAN_MIRROR": "http://127.0.0.1:1/debian"}
    assert "cannot be reached" in rvwheels("outdated", "--bundled", cwd=tmp_path, env=offline, expect=3).err

    release("demo", library["current"], tag="1-cp313-cp313")
    assert listed() == []
