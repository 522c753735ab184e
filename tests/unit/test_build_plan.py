"""All that `build` does before a container starts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.pipeline.environment.variables import expand
from builder.pipeline.plan import PlannedBuild, divide
from builder.pythons import oldest_first
from builder.recipe.model import Limits, PinnedRecipe
from tests.support.projects import Yard
from tests.support.upstream import FolderIndex

PYTHONS = st.sets(st.sampled_from(["cp39", "cp312", "cp313", "cp313t", "cp314", "cp314t"]), min_size=1)


@pytest.fixture
def yard(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.setenv("RVWHEELS_INDEX_URL", (tmp_path / "index").as_uri())
    return Yard(tmp_path)


@given(PYTHONS, st.sampled_from(["per-python", "abi3", "py3-none"]))
def test_every_python_is_served_by_one_job_that_builds_with_its_oldest(pythons, kind):
    recipe = PinnedRecipe.model_validate({"name": "a", "version": "1", "build": {"kind": kind}})
    jobs = PlannedBuild(recipe, "manylinux", "", oldest_first(pythons)).jobs
    assert sorted(python for job in jobs for python in job.serves) == sorted(pythons)
    assert all(job.python == oldest_first(job.serves)[0] for job in jobs)
    threaded = {python for python in pythons if python.endswith("t")}
    assert (
        len(jobs)
        == {"per-python": len(pythons), "abi3": len(threaded) + bool(pythons - threaded), "py3-none": 1}[kind]
    )


@given(st.integers(1, 64), st.none() | st.integers(1, 64), st.none() | st.integers(1, 64), st.integers(1, 6))
def test_jobs_stay_within_the_budget(cores, limit, gigabytes, jobs):
    budget = divide(cores, Limits(jobs=limit, memory=gigabytes and f"{gigabytes}G"), jobs, 32 << 30)
    assert 1 <= budget.cores <= min(cores, limit or cores, gigabytes or 32, 32)
    assert 1 <= budget.side_by_side <= jobs
    assert not gigabytes or budget.memory_each * budget.side_by_side <= gigabytes << 30


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$A/${A}x", "1/1x"),
        ("$UNSET -O2", " -O2"),
        ("${UNSET:-d} ${A:-d}", "d 1"),
        ("$(id) `id`", "$(id) `id`"),
        ("-rpath,$ORIGIN/lib", "-rpath,$ORIGIN/lib"),
        (r"$$A \$A 5$", "$A $A 5$"),
        ("$EARLIER", "1$A"),
    ],
)
def test_env_values_expand_variables_and_nothing_else(text, expected):
    assert expand({"EARLIER": "$A$$A", "X": text}, {"A": "1"})["X"] == expected


def test_a_dry_run_needs_no_engine_and_a_flag_outranks_a_variable_and_the_recipe(yard):
    yard.add(pythons=["cp314"], source={}, versions={"1.0": {"sha256": "0" * 64}})

    def planned(*flags, **env):
        return [
            (job["python"], job["status"])
            for job in yard.build("Tiny", "--dry-run", *flags, env=env).json["jobs"]
        ]

    assert planned() == [("cp314", "planned")]
    assert planned(RVWHEELS_PYTHONS="cp315") == [("cp315", "planned")]
    assert planned("--python=cp313", RVWHEELS_PYTHONS="cp315") == [("cp313", "planned")]


def test_a_python_that_the_image_lacks_is_an_error_with_file_and_line(yard):
    yard.add(pythons=["cp38"])
    assert 'recipes/tiny.yaml:4: "pythons"' in yard.build(expect=2).err


@pytest.mark.parametrize(
    "flags", [["--python=3.13"], ["--build-tag=x"], ["--ref=a", "--pr=1"], ["--image=a b"]]
)
def test_bad_flags_exit_2(yard, flags):
    yard.add()
    assert yard.build("tiny", *flags, expect=2).json["error"]["exit_code"] == 2


def test_a_wrong_sha256_shows_both_hashes_and_builds_nothing(yard):
    actual = FolderIndex(yard.root / "index").add_sdist("tiny", "1.0")
    yard.add(source={}, versions={"1.0": {"sha256": "0" * 64}})
    outcome = yard.build(expect=1)
    assert actual in outcome.err and "0" * 64 in outcome.err
    assert "no-engine" not in outcome.err


def test_a_pure_package_needs_no_build(yard):
    index = FolderIndex(yard.root / "index")
    index.add_sdist("pure", "1.0")
    index.add("pure", "pure-1.0-py3-none-any.whl")
    outcome = yard.build("pure", "--python=cp313")
    assert "no build is needed" in outcome.err
    assert [job["status"] for job in outcome.json["jobs"]] == ["skipped"]
