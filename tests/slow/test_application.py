"""`build -r` on real packages: one that is pure, one with a system library, and one in Rust."""

from tests.support.projects import Yard, log_of, members, warm_cache
from tests.support.upstream import write_files

REQUIREMENTS = """\
flask[dotenv]>=3.1,<4
psycopg2==2.9.13  # publishes wheels only for Windows
rpds-py==2026.12.2
docopt==0.6.2  # pure, but publishes only an sdist
pywin32; sys_platform == "win32"
"""


def test_an_application_gets_all_its_wheels_and_only_the_missing_ones_are_built(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    yard = Yard(write_files(tmp_path, {"requirements.txt": REQUIREMENTS}))
    arguments = ["-r", "requirements.txt", "--image=debian", "--python=cp313", "--out=wheels"]
    planned = yard.build(*arguments, "--dry-run").json
    result = yard.build(*arguments).json

    found = {row["name"]: row["from"] for row in result["requirements"]}
    assert found == {row["name"]: row["from"] for row in planned["requirements"]}
    expected = {"flask": "pure", "python-dotenv": "pure", "rpds-py": "index", "psycopg2": "build"}
    assert expected.items() <= found.items()
    assert {job["name"] for job in result["jobs"]} == {"docopt", "psycopg2"}
    wheels = {row["name"]: tmp_path / "wheels" / row["wheel"] for row in result["requirements"]}
    assert any("libpq" in name for name in members(wheels["psycopg2"]))
    installed = log_of(result["installs"][0]).rpartition("Successfully installed")[2].split()
    assert len(installed) == len(wheels) and "psycopg2-2.9.13" in installed
