"""Port packages from their bare names, with the catalogue set aside, and count those that need no edit."""

import json
import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

# Chosen before any was tried. Once a miss has been fixed, only other names measure a first try.
WITH_SYSTEM_LIBRARIES = """
    mysqlclient pycurl python-ldap pycairo pylibacl systemd-python plyvel pyaudio python-prctl
""".split()  # noqa: SIM905
SELF_CONTAINED = """
    mmh3 ciso8601 crcmod hiredis pyahocorasick python-rapidjson murmurhash lru-dict netifaces immutables
    pybase64 editdistance bitstruct time-machine zopfli pyclipper
""".split()  # noqa: SIM905


def main(names: list[str]) -> None:
    ported = 0
    with TemporaryDirectory() as workspace:
        for name in names:
            command = [sys.executable, "-m", "builder", "-C", workspace, "port", name, "--force", "--json"]
            start = time.monotonic()
            done = subprocess.run(
                [*command, "--image", "debian", "--python", "cp313"],
                env=os.environ | {"RVWHEELS_CATALOGUE": "false"},
                stdout=subprocess.PIPE,
                check=False,
            )
            (package,) = json.loads(done.stdout)["packages"]
            ported += package["status"] == "ported"
            facts = f"{package['status']}, {package['attempts']} attempts, {time.monotonic() - start:.0f} s"
            print(f"{name} {package['version']}: {facts}. {package['reason'] or ''}", flush=True)
    print(f"{ported} of {len(names)} needed no edit")


if __name__ == "__main__":
    main(sys.argv[1:] or [*WITH_SYSTEM_LIBRARIES, *SELF_CONTAINED])
