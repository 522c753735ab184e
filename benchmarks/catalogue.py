"""Build recipes of the catalogue and write its page: `nox -s bench -- catalogue FOLDER [NAME…]`.

Each NAME is first ported from its bare name, to see what its recipe adds to that. FOLDER is a workspace that
keeps the records, and the page gets a new row for each package that passed there on cp313. Others keep
their measurements. A new row keeps its last cell, unless FOLDER also has a port of that version.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from builder.dispatch.outlook import BUILD_SECONDS
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import RECORD_SUFFIX, Record, read_record
from builder.wheel.reader import open_wheel
from builder.workspace import Workspace, open_workspace

REPOSITORY = Path(__file__).resolve().parents[1]
PAGE = REPOSITORY / "docs/reference/catalogue.md"
HEAD = ["| Recipe | Build system | Build | Tests | Tested on | Beyond `port` |", "|---|---|--:|---|---|---|"]
UNMEASURED = "Not measured"
NO_HELP = ("name", "test", "limits", "license", "notes", "audit.allow", "system-packages.dnf")
"""Fields that have no say in how the wheel is compiled on the `debian` image."""


def port_and_build(recipe: PinnedRecipe, workspace: Workspace) -> None:
    name = recipe.canonical_name
    command = [sys.executable, "-m", "builder", "-C", str(workspace.root), "build", "--image=debian"]
    command += ["--python=cp313", f"{name}=={recipe.version}"]
    env = os.environ | {"RVWHEELS_CATALOGUE": "false"}
    (workspace.recipes / f"{name}.yaml").unlink(missing_ok=True)
    shutil.rmtree(workspace.patches / name, ignore_errors=True)
    subprocess.run([*command, "--force"], env=env, check=False)
    shutil.copy(REPOSITORY / f"recipes/{name}.yaml", workspace.recipes)
    if (patches := REPOSITORY / "patches" / name).exists():
        shutil.copytree(patches, workspace.patches / name)
    subprocess.run(command, env=env, check=True)


def leaves(fields: dict[str, Any], above: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in fields.items():
        if f"{above}{key}" not in NO_HELP:
            found |= leaves(value, f"{above}{key}.") if isinstance(value, dict) else {f"{above}{key}": value}
    return found


def beyond_port(passed: Record, records: list[Record], known: str) -> str:
    ported = [record for record in records if record.recipe_origin in ("port", "none")]
    if not ported:
        return known
    learnt, written = leaves(ported[-1].inputs.recipe), leaves(passed.inputs.recipe)
    fields = sorted({".".join(key.split(".")[:2]) for key in written if written[key] != learnt.get(key)})
    added = [f"`{field}`" for field in fields] + ["a patch"] * bool(passed.inputs.patches)
    return ", ".join(added)


def build_system(passed: Record, workspace: Workspace) -> str:
    with open_wheel(workspace.wheelhouse / passed.outputs[0].filename) as wheel:
        generator = wheel.headers("WHEEL").values("Generator")[0].split()[0]
    return f"{generator}, Rust" if passed.rust else generator


def coldest_build_seconds(records: list[Record]) -> float:
    steps = (step for record in records if record.python == "cp313" for step in record.steps)
    return max(step.seconds for step in steps if step.name == "build" and step.ok)


def tests_of(recipe: PinnedRecipe) -> str:
    if recipe.test.suite:
        return "Script, judged suite" if recipe.test.run else "Judged suite"
    if not recipe.test.run:
        return "Upstream's command" if recipe.build.driver == "cibuildwheel" else "Import"
    runs_a_suite = re.search(r"pytest|unittest|\.test\(|SelfTest|/test\.py", recipe.test.run)
    return "Upstream's suite" if runs_a_suite else "Script"


def row_of(recipe: PinnedRecipe, records: list[Record], workspace: Workspace, old_row: str) -> str | None:
    written = [each for each in records if each.recipe_origin in ("workspace", "catalogue")]
    passed = [each for each in written if each.status == "built"]
    if not any(each.python == "cp313" for each in passed):
        return None
    tested = {each.python + " (vm)" * (each.machine == "vm") for record in passed for each in record.tested}
    label = f"{recipe.canonical_name} {recipe.version}"
    old_label, _, old_time, _, _, old_beyond_port = (cell.strip() for cell in old_row.split("|")[1:-1])
    was_measured = old_label == label and old_time != UNMEASURED
    cells = [
        label,
        build_system(passed[-1], workspace),
        f"{coldest_build_seconds(records):.0f} s",
        tests_of(recipe),
        ", ".join(sorted(tested)),
        beyond_port(passed[-1], records, old_beyond_port if was_measured else "Not tried"),
    ]
    return f"| {' | '.join(cells)} |"


def write_page(recipes: dict[str, PinnedRecipe], workspace: Workspace) -> None:
    before, start, rest = PAGE.read_text().partition("<!-- generated -->\n")
    table, end, after = rest.partition("<!-- end -->")
    kept = {line.split()[1]: line for line in table.splitlines()[len(HEAD) :]}
    records = [read_record(path) for path in workspace.runs.glob(f"*/*{RECORD_SUFFIX}")]
    records.sort(key=lambda record: record.started_at or record.queued_at)
    rows = []
    for name, recipe in recipes.items():
        own = [record for record in records if (record.name, record.version) == (name, recipe.version)]
        unmeasured = f"| {name} {recipe.version} | | {UNMEASURED} | {tests_of(recipe)} | | |"
        cells = kept.get(name, unmeasured).split("|")
        cells[4] = f" {tests_of(recipe)} "
        old_row = "|".join(cells)
        rows.append(row_of(recipe, own, workspace, old_row) or old_row)
    PAGE.write_text(before + start + "\n".join([*HEAD, *rows, end + after]))
    seconds = re.findall(r"(?m)^\| (\S+) .*\| (\d+) s \|", "\n".join(rows))
    comment = BUILD_SECONDS.read_text().splitlines()[0]
    BUILD_SECONDS.write_text("\n".join([comment, *map(" = ".join, seconds), ""]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    (arguments.folder / "recipes").mkdir(parents=True, exist_ok=True)
    workspace, recipes = open_workspace(arguments.folder), {}
    for path in sorted((REPOSITORY / "recipes").glob("*.yaml"), key=lambda path: path.stem):
        recipe = find_recipe(path.parent, path.stem)
        assert recipe
        recipes[path.stem] = recipe.at(next(reversed(recipe.versions)))
    for name in arguments.names:
        port_and_build(recipes[name], workspace)
    write_page(recipes, workspace)


if __name__ == "__main__":
    main()
