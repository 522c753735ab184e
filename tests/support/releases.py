"""A workspace with a filled wheelhouse, as a build leaves it, and the real installers that read an index."""

import base64
import hashlib
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.disk import sha256_of
from builder.pythons import PLATFORM
from builder.record import CopyleftSource, FileHash, Record, record_path, write_record
from builder.release.ledger import read_ledger
from builder.release.publish.plan import PublishOptions, plan_publications
from builder.release.publish.upload import publish
from builder.release.targets import Destination
from builder.release.targets.folder import FolderTarget
from builder.workspace import open_workspace

PIN = "0" * 64


@dataclass(frozen=True)
class Shop:
    """A workspace that has built some wheels."""

    root: Path

    @property
    def workspace(self):
        return open_workspace(self.root)

    @property
    def wheelhouse(self):
        return self.root / "wheelhouse"

    @property
    def public(self):
        """The folder that `publish` fills by default."""
        return self.root / "public"

    def recipe(self, name="demo", versions=("1.0",), pythons=("cp313",), more=""):
        pins = "".join(f'  "{version}": {{sha256: "{PIN}"}}\n' for version in versions)
        path = self.root / "recipes" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"name: {name}\npythons: [{', '.join(pythons)}]\n{more}\nversions:\n{pins}")
        return path

    def wheel(
        self,
        name="demo",
        version="1.0",
        tag="cp313-cp313",
        content="",
        fields="",
        platform=PLATFORM,
        **record,
    ):
        """`tag` may start with a build tag. `fields` are lines of METADATA, and `record` overrides."""
        path = self.wheelhouse / f"{name.replace('-', '_')}-{version}-{tag}-{platform}.whl"
        _write_wheel(path, name, version, content, fields)
        facts = {
            "id": path.name,
            "run": "run",
            "name": canonicalize_name(name),
            "version": version,
            "python": "cp313",
            "status": "built",
            "queued_at": "2026-01-01T00:00:00Z",
            "inputs": {"recipe": {"name": name, "version": version, "license": "MIT", "pythons": ["cp313"]}},
            "tested": [{"python": "cp313", "cpu": "sifive-u54"}],
            "outputs": [{"filename": path.name, "sha256": sha256_of(path)}],
        }
        for patch in record.get("inputs", {}).get("patches", ()):
            if (file := self.root / "patches" / name / version / patch["filename"]).exists():
                patch["sha256"] = sha256_of(file)  # as a build would record it
        write_record(record_path(path), Record.model_validate(facts | record))
        return path

    def source(self, filename="libgpl_1.0.orig.tar.gz", version="1.0"):
        """The collected source of a bundled library, for a wheel's `copyleft_sources`."""
        path = self.wheelhouse / "sources" / "libgpl" / filename
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"source of {version}")
        files = [FileHash(filename=filename, sha256=sha256_of(path))]
        return CopyleftSource(package="libgpl", version=version, libraries=["libgpl.so.1"], files=files)

    def publish(self, target=None, sources=None, dry_run=False, relink=False, **choices):
        """Publish in this process. Returns each file's status."""
        plan = plan_publications(self.workspace, PublishOptions(self.wheelhouse, **choices))
        destination = Destination(target or FolderTarget(self.public), sources)
        outcomes = []
        options = {"dry_run": dry_run, "relink": relink, "keep_going": choices.get("keep_going", False)}
        refused = [
            *plan.refused,
            *publish(self.workspace, plan.publications, destination, outcomes.append, **options),
        ]
        return {outcome.filename: outcome.status for outcome in outcomes} | {
            r.label: "refused" for r in refused
        }

    def release(self, name="demo", version="1.0"):
        return read_ledger(self.workspace, name).release(version)


def _write_wheel(path, name, version, content, fields):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    tag = "-".join(path.stem.split("-")[-3:])
    files = {
        f"{module}.py": f"VERSION = {version!r}\nCONTENT = {content!r}\n",
        f"{info}/METADATA": (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: >=3.9,<4\n{fields}"
        ),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    rows = []
    for member, text in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
        rows.append(f"{member},sha256={digest},{len(text.encode())}\n")
    files[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(zipfile.ZipInfo(member), text)


def install_for_riscv64(installer, index_url, requirement, target):
    """Have real pip or uv install for CPython 3.13 on riscv64, from this index alone. Returns its output."""
    options = {
        "pip": ["pip", "install", "--no-cache-dir", "--disable-pip-version-check", "--platform", PLATFORM],
        "uv": ["uv", "pip", "install", "--no-cache", "--no-config", "--python", sys.executable],
    }[installer]
    if installer == "uv":
        options += ["--python-platform", "riscv64-unknown-linux"]
    options += ["--python-version", "3.13", "--only-binary", ":all:", "--index-url", index_url]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    done = subprocess.run(
        [sys.executable, "-m", *options, "--target", target, requirement],
        env=env | {"PIP_CONFIG_FILE": os.devnull},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
