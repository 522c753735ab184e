"""Rules of the code base that import-linter cannot state."""

import ast
import re
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
RUN_AS_PROGRAMS = {"abi3audit", "auditwheel", "patchelf"}


@pytest.fixture(scope="module")
def nodes():
    """Every node of every module's syntax tree, by the module's name."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in ROOT.glob("builder/**/*.py")
    }
    return {
        name.removesuffix(".__init__"): list(ast.walk(ast.parse(file.read_text())))
        for name, file in files.items()
    }


def imported_by(nodes, modules=()):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in inner)


def test_no_two_public_classes_share_a_name(nodes):
    classes = (node for each in nodes.values() for node in each if isinstance(node, ast.ClassDef))
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert len(counts) > 100
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_circle_runs_through_a_folders_init_file(nodes):
    graph = {name: set(imported_by(each, nodes)) & nodes.keys() for name, each in nodes.items()}
    order = list(TopologicalSorter(graph).static_order())  # raises on a circle, and names it
    assert order.index("builder.pipeline.steps") < order.index("builder.pipeline.job")


def test_every_dependency_is_imported_or_run(nodes):
    providers = packages_distributions()
    tops = {name.partition(".")[0] for each in nodes.values() for name in imported_by(each)}
    used = {canonicalize_name(name) for top in tops for name in providers.get(top, ())}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {canonicalize_name(Requirement(text).name) for text in declared} - used <= RUN_AS_PROGRAMS


def test_the_readme_and_ci_run_the_same_tests():
    command, *_ = re.findall(r"^\./nox .*", (ROOT / ".ci/run").read_text(), re.M)
    assert f"\n    {command}\n" in (ROOT / "README.md").read_text()
