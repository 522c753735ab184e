"""The path that the official image takes, as far as it can be had quickly. `nox -s stand-in` has the rest."""

from tests.support.projects import extension_project, members, record_of
from tests.support.stand_in import with_only_dnf
from tests.support.upstream import FolderIndex


def test_a_port_for_several_pythons_gets_its_library_and_licence_from_dnf(
    yard, monkeypatch, tmp_path_factory
):
    index = FolderIndex(yard.root / "index")
    monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", index.url)
    linking = "libraries=['lcms2'], library_dirs=['/usr/lib64']"
    files = extension_project(
        "rvwdnf", top="#include <lcms2.h>", answer="cmsGetEncodedCMMversion()", extension=linking
    )
    index.add_sdist("rvwdnf", "1.0", files)
    with with_only_dnf(tmp_path_factory.mktemp("repositories"), "lcms2") as image:
        monkeypatch.setenv("RVWHEELS_MANYLINUX_IMAGE", image)
        jobs = yard.build("rvwdnf").json["jobs"]

    statuses = {job["python"]: job["status"] for job in jobs}
    assert [statuses[python] for python in ("cp312", "cp313", "cp314")] == ["skipped", "built", "built"]
    for wheel in yard.wheels:
        record = record_of(wheel)
        assert record["inputs"]["recipe"]["system-packages"]["dnf"] == ["lcms2-devel"]
        assert [(each["package"], each["package_type"]) for each in record["bundled"]] == [("lcms2", "rpm")]
        assert "rvwdnf-1.0.dist-info/licenses/bundled/lcms2/LICENSE" in members(wheel)
