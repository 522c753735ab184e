"""New wheels bundle the newest libraries that Debian has, and released ones are told of theirs."""

import pytest

from builder.sources.debian import DebianArchive
from builder.workspace import cache_folder
from tests.support.engines import derived_image
from tests.support.projects import extension_project, record_of

OLD = "3.5.0-1"
OFFLINE = {"RVWHEELS_DEBIAN_MIRROR": "http://127.0.0.1:1/debian"}
PROJECT = extension_project(
    top="unsigned OPENSSL_version_major(void);",
    answer="OPENSSL_version_major()",
    extension="libraries=[':libcrypto.so.3']",
)


@pytest.fixture
def newest():
    return DebianArchive(cache_folder(), "trixie", "riscv64").newest_versions(["libssl3t64"])["libssl3t64"]


def openssl_in(wheel):
    return next(each["version"] for each in record_of(wheel)["bundled"] if each["package"] == "libssl3t64")


def test_the_built_in_image_gives_the_newest_version_and_serves_offline(yard, newest):
    yard.add(PROJECT)
    assert "without security updates" not in yard.build().err
    assert openssl_in(yard.wheels[0]) == newest
    for flags, status in (([], "cached"), (["--force"], "built")):
        outcome = yard.build("tiny", *flags, env=OFFLINE)
        assert outcome.json["jobs"][0]["status"] == status
        assert outcome.err.count("going on without security updates") == 1
    assert openssl_in(yard.wheels[0]) == newest


def test_a_wheel_that_was_built_offline_is_listed_and_then_built_with_the_update(yard, debian_image, newest):
    installed = "$(dpkg-query --show --showformat='${Version}' libssl3t64)"
    ageing = f'sed -i "s/{installed}/{OLD}/g" /var/lib/dpkg/status'
    with derived_image(debian_image["reference"], ageing) as image:
        yard.add(PROJECT, image=image)
        assert "going on without security updates" in yard.build(env=OFFLINE).err
        assert openssl_in(yard.wheels[0]) == OLD
        assert "cannot be reached" in record_of(yard.wheels[0])["image"]["unchecked"]
        yard.run("publish", "--to=dir:public")
        assert "tiny==1.0 --build-tag 1" in yard.run("outdated", "--bundled").out

        assert yard.build("tiny==1.0").json["jobs"][0]["status"] == "built"
        assert openssl_in(yard.wheels[0]) == newest


def test_an_image_that_cannot_take_updates_fails_although_the_archive_answers(yard, debian_image):
    breaking = "sed -i '/^Package: libssl3t64$/,/^$/ s/^Depends: /&rvw-absent, /' /var/lib/dpkg/status"
    with derived_image(debian_image["reference"], breaking) as image:
        yard.add(PROJECT, image=image)
        assert "Unmet dependencies" in yard.build(expect=3).err
    assert not yard.wheels
