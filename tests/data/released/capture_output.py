"""Wrote output/, expected/ and recipes/. It must be run with the code of commit 0a55a91: see README.md."""

import io
import json
import platform
import shutil
import subprocess
import zipfile
from pathlib import Path

from builder.recipe.loading import load_recipe
from builder.record import read_record, record_path
from builder.release.ledger import read_ledger
from builder.workspace import open_workspace
from tests.data.released.capture_interface import require_released_code
from tests.support.github import REPOSITORY
from tests.support.history import ActionsStandIn
from tests.support.released import DATA, ROOT
from tests.support.released_runs import (
    BASE_URL,
    BISECT,
    CI,
    ORIGINAL_ROOT,
    STORED_AS,
    WITHHELD,
    lay_out_input,
)
from tests.support.upstream import FolderIndex, run_git, sha256, write_files


def store(name, document):
    write_files(DATA, {f"expected/{name}.json": json.dumps(document, indent=1) + "\n"})


def recipes():
    shutil.copytree(ROOT / "recipes", DATA / "recipes", dirs_exist_ok=True)
    for path in (DATA / "recipes").iterdir():
        recipe = load_recipe(path)
        pinned = {
            key: recipe.at(key).model_dump(mode="json", exclude_defaults=True) for key in recipe.versions
        }
        store(f"recipes/{path.stem}", pinned)


def release(yard):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("pure-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pure\nVersion: 1.0\n")
        archive.writestr("pure-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("pure-1.0.dist-info/RECORD", "")
    FolderIndex(yard.root / "index").add("pure", "pure-1.0-py3-none-any.whl", wheel.getvalue())
    yard.build("tiny==1.0", "--force", env=CI)
    yard.build("tiny==1.1", "--force", "--build-tag=1")
    write_files(yard.root, {"wheelhouse/sources/libfoo/foo.c": "int foo;\n"})
    yard.run("import", "catalogue")
    yard.run("publish", "tiny==1.0", "--to=dir:target", *WITHHELD)
    ledger = yard.root / "packages/tiny.yaml"
    text = ledger.read_text().replace('  "1.0":', '  # Above a version.\n  "1.0":')
    ledger.write_text("# Above all.\n" + text.replace("name: tiny\n", "name: tiny  # Beside a field.\n"))
    yard.run("publish", "tiny==1.1", "--to=dir:target", "--base-url", BASE_URL, *WITHHELD)
    yard.run("yank", "tiny==1.0", "--reason=counts wrongly")
    store("ledger", read_ledger(open_workspace(yard.root), "tiny").model_dump(mode="json"))
    store("audit", yard.run("audit", *yard.wheels, "--json").json)


def history(yard):
    """The first failure's folder is deleted, so that only the database knows of it."""
    yard.build("tiny==1.1", "--build-tag=1")
    jobs = [yard.build("tiny==1.1", "--ref=main", env=CI, expect=1).json["jobs"][0] for _ in range(2)]
    yard.run("report")
    shutil.rmtree(Path(jobs[0]["log"]).parent)
    store("report", yard.run("report", "--json").json)
    with ActionsStandIn() as github:
        github.add_job(
            github.add_run(3), "failure", "g++: fatal error: Killed signal terminated program cc1\n"
        )
        github.add_job(run := github.add_run(2, pull_requests=[{"number": 7}]), "failure")
        run["run_attempt"] = 2
        github.add_job(run)
        report = yard.run("report", "--github", REPOSITORY, "--json", env=github.env).json
        store("github", {"url": github.url, "runs": list(github.runs.values()), "report": report})


def bisection(yard):
    """Interrupted in the last of its four builds."""
    with yard.start(*BISECT, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("build 4: ") for line in process.stderr)
        process.terminate()
        process.communicate()
    shutil.rmtree(yard.root / ".rvwheels/bisect/runs")
    image = yard.run("image", "prepare", "debian", "--json").json["digest"]
    inputs = read_record(record_path(yard.wheels[1])).inputs
    recipe = load_recipe(yard.root / "recipes/tiny.yaml").at("1.1").model_dump(mode="json")
    same = [[str(inputs.source), list(map(str, inputs.patches)), recipe], "cp313", "auto", image]
    texts = [
        json.dumps([*same, {"": commit, "lib": inputs.resources["lib"].commit}], sort_keys=True)
        for commit in run_git(yard.root / "source", "rev-list", "main").split()
    ]
    (notes,) = (json.loads(path.read_text()) for path in yard.root.glob(".rvwheels/bisect/*.json"))
    texts = [text for text in texts if sha256(text.encode()) in notes]
    assert len(texts) == len(notes) == 3
    store("bisection-keys", {"image": image, "texts": texts})


if __name__ == "__main__":
    require_released_code()
    assert platform.node() == "localhost", "records hold the host's name"
    Path(ORIGINAL_ROOT).mkdir()
    yard = lay_out_input(Path(ORIGINAL_ROOT))
    recipes()
    for step in (release, history, bisection):
        step(yard)
    shutil.rmtree(DATA / "output", ignore_errors=True)
    for name, stored in STORED_AS.items():
        left_out = shutil.ignore_patterns("*.lock", "*.log", "*.explanation.txt", "ledger")
        shutil.copytree(yard.root / name, DATA / "output" / stored, ignore=left_out)
    shutil.rmtree(yard.root)
