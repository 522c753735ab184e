"""action.yml, audited. tests/slow/test_checkouts.py runs it."""

import re
import subprocess
import sys
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).parents[2]
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())


def test_zizmor_finds_nothing_and_no_script_holds_an_expression():
    command = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection", "--config"]
    done = subprocess.run(
        [*command, ".github/zizmor.yml", "action.yml"], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


def test_the_manual_shows_the_inputs_that_exist():
    page = (REPOSITORY / "docs/guides/move-from-cibuildwheel.md").read_text()
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    (step,) = [step for step in workflow["jobs"]["wheels"]["steps"] if "/rvwheels@" in step["uses"]]
    assert set(step["with"]) <= set(ACTION["inputs"])
    assert [name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"`{name}`" not in page] == []
