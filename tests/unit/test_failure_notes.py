"""A version that failed is left out of the matrix until that could end differently."""

import pytest

from builder.recipe.loading import find_recipe
from builder.record import FileHash, Record
from builder.release.failures import MAX_ATTEMPTS, note_outcome
from builder.release.matrix import plan_matrix
from builder.spec import parse_spec
from tests.support.releases import Shop
from tests.support.upstream import write_files

WHEEL = FileHash(filename="demo-1.0-cp313-cp313-linux_riscv64.whl", sha256="")


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.recipe(pythons=["cp313", "cp314"])
    return shop


def job(status="failed", name="demo", python="cp314", **failure):
    facts = {"id": "a", "run": "a", "version": "1.0", "queued_at": "2026-01-01T00:00:00Z"}
    failure = {"step": "build", "message": "it broke", **failure} if status == "failed" else None
    return Record(name=name, python=python, status=status, failure=failure, **facts)


def attempt(shop, *records, refusal=None):
    passed = job("built", python="cp313").model_copy(update={"outputs": [WHEEL]})
    pinned = find_recipe(shop.workspace.recipes, "demo").at("1.0")
    note_outcome(shop.workspace, pinned, [passed, *records], refusal)


def is_listed(shop, *specs, **options):
    return "demo" in [
        job.name for job in plan_matrix(shop.workspace, list(map(parse_spec, specs)), **options).jobs
    ]


def test_a_failure_is_named_and_listed_only_when_asked_for(shop):
    attempt(shop, job())
    assert plan_matrix(shop.workspace).failed == ("demo 1.0: build: it broke",)
    assert (is_listed(shop), is_listed(shop, "demo"), is_listed(shop, retry=True)) == (False, True, True)


@pytest.mark.parametrize(
    ("recipe", "files", "listed"),
    [
        ({"more": "env: {CFLAGS: -O1}"}, {}, True),
        ({"more": "limits: {timeout: 9h}"}, {}, True),
        ({"pythons": ["cp313"]}, {}, True),
        ({}, {"patches/demo/1.0/a.patch": "fix"}, True),
        ({}, {"pyproject.toml": '[tool.rvwheels]\nimage = "debian"'}, True),
        ({}, {"patches/needed/1.0/a.patch": "fix"}, True),
        ({}, {"packages/failed/demo-1.0.json": "damaged"}, True),
        ({"more": "notes: known to fail"}, {"patches/demo/2.0/a.patch": "fix"}, False),
    ],
)
def test_a_change_of_its_inputs_brings_it_back(shop, recipe, files, listed):
    shop.recipe("needed")
    attempt(shop, job(name="needed"), job(step="requirements"))
    shop.recipe(**{"pythons": ["cp313", "cp314"]} | recipe)
    write_files(shop.root, files)
    assert is_listed(shop) == listed


@pytest.mark.parametrize(
    "records",
    [[job(timed_out=True)], [job(infrastructure=True)], [job("cancelled")], []],
    ids=["time limit", "machine", "deadline", "lost runner"],
)
def test_what_another_run_may_cure_is_tried_a_few_times(shop, records):
    for _ in range(MAX_ATTEMPTS):
        assert is_listed(shop)
        attempt(shop, *records)
    assert not is_listed(shop)


def test_a_refusal_stands_like_a_failure_and_a_release_ends_it(shop):
    attempt(shop, refusal="a source is owed")
    assert not is_listed(shop)
    shop.wheel(tag="cp313-abi3")
    shop.publish()
    attempt(shop)
    assert list((shop.root / "packages/failed").iterdir()) == []
