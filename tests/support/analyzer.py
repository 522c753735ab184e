"""The rehearsal of the perf-analyzer recipe."""

import shutil
from pathlib import Path

from tests.support.upstream import Repository

PROJECT = Path(__file__).parents[1] / "builds/projects/analyzer"
REAL_RECIPE = Path(__file__).parents[2] / "recipes/perf-analyzer.yaml"


def add_analyzer(yard, monkeypatch):
    """Returns its recipe's file."""
    (superbuild,) = (part for part in REAL_RECIPE.read_text().split("\n\n") if "cmake --build" in part)
    text = (PROJECT / "recipe.yaml").read_text().replace("    @SUPERBUILD@", superbuild)
    for name in ("upstream", "resource"):
        shutil.copytree(PROJECT / name, yard.root / "git" / name)
        text = text.replace(f"@{name.upper()}@", Repository(yard.root / "git" / name).commit())
    (yard.root / "gitconfig").write_text(f'[url "{yard.root}/git/"]\ninsteadOf = https://git.invalid/\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(yard.root / "gitconfig"))
    monkeypatch.delenv("RVWHEELS_DOWNLOAD_MIRROR", raising=False)  # it would outrank that
    for folder in ("recipes", "patches/analyzer/1.0"):
        (yard.root / folder).mkdir(parents=True)
    shutil.copy(PROJECT / "0001-hexadecimal.patch", yard.root / "patches/analyzer/1.0")
    path = yard.root / "recipes/analyzer.yaml"
    path.write_text(text)
    return path
