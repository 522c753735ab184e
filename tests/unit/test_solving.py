"""The search, on graphs of packages that are held in memory."""

import itertools
import random
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from builder.errors import FailedError
from builder.sources.index.candidates import CandidateFinder, Restrictions
from builder.sources.index.listing import IndexFile
from builder.sources.index.needs import ConflictError, NoWheelError, parse_requirements
from builder.sources.index.resolve import choose
from builder.sources.index.target import TargetPython
from builder.wheel.metadata import DeclaredNeeds

CP313 = TargetPython("cp313", "3.13.5", 41)


def choices(releases, *requirements, **rules):
    """`releases` holds the needs of each, as {"a": {2: ["b<1"], 1: []}}."""

    def files(name):
        versions = releases.get(name, ())
        return [IndexFile(f"{name}-{each}-py3-none-any.whl", "", Version(str(each))) for each in versions]

    class Finder(CandidateFinder):
        def needs_of(self, candidate, _rules):
            return DeclaredNeeds(packages=releases[candidate.name][candidate.version.major])

    finder = Finder(SimpleNamespace(files=files, asked_for=lambda name: "the index"), None)
    return choose(parse_requirements(requirements, "the test"), CP313, finder, Restrictions(**rules))


def solved(releases, *requirements, **rules):
    found = (choice.candidate for choice in choices(releases, *requirements, **rules))
    return {each.name: each.version.major for each in found}


def random_releases(chance, names):
    def need(asker):
        name = chance.choice([each for each in names if each != asker])
        extra = chance.choice(["", "", "", "[x]"])
        marker = chance.choice(["", "", "", "; extra == 'x'"])
        return f"{name}{extra}{chance.choice(['>=', '<=', '==', '==', '!='])}{chance.randint(1, 3)}{marker}"

    return {
        name: {version: [need(name) for _ in range(chance.randint(1, 3))] for version in (1, 2, 3)}
        for name in names
    }


def needed_under(versions, releases, wanted, parsed):
    """The packages that these versions lead to. None if one of them breaks a need."""
    seen, pending = set(), [parsed[text] for text in wanted]
    while pending:
        need = pending.pop()
        if need.name not in versions or not need.specifier.contains(str(versions[need.name])):
            return None
        for key in {(need.name, extra) for extra in ("", *need.extras)} - seen:
            seen.add(key)
            texts = releases[need.name][versions[need.name]]
            pending += [parsed[text] for text in texts if key[1] or "extra" not in text]
    return {name for name, _ in seen}


def test_a_solution_is_found_exactly_if_there_is_one():
    names, wanted, outcomes = "abcde", ["a", "b[x]", "c<3"], []
    for seed in range(150):
        releases = random_releases(random.Random(seed), names)
        texts = [text for versions in releases.values() for needs in versions.values() for text in needs]
        parsed = {text: Requirement(text) for text in (*texts, *wanted)}
        try:
            found = solved(releases, *wanted)
        except (ConflictError, NoWheelError):
            everything = (
                dict(zip(names, each, strict=True)) for each in itertools.product((1, 2, 3), repeat=5)
            )
            assert not any(needed_under(each, releases, wanted, parsed) for each in everything), seed
            outcomes.append(False)
        else:
            assert needed_under(found, releases, wanted, parsed) == set(found), seed
            outcomes.append(True)
    assert min(outcomes.count(True), outcomes.count(False)) > 10


def test_a_conflict_two_levels_down_leads_to_an_older_version_with_its_reason():
    releases = {
        "store": {3: ["client==2", "spec==2"], 2: ["client==1", "spec==1"], 1: []},
        "client": {2: ["dates<2"], 1: ["core", "web"]},
        "core": {1: ["dates<2"]},
        "spec": {1: [], 2: []},
        "web": {1: []},
        "dates": {1: [], 2: []},
    }
    reasons = {str(choice.candidate): choice.passed_over for choice in choices(releases, "store", "dates>=2")}
    conflict = "requirements conflict: the test needs dates>=2; client 2 needs dates<2"
    assert reasons == {"dates 2": None, "store 1": f"3 cannot be used, as {conflict}"}


def test_an_early_pick_gives_way_before_a_later_package_gets_an_old_version():
    releases = {"early": {1: [], 2: []}, "middle": {1: ["late"]}, "late": {1: [], 2: ["early<2"]}}
    assert solved(releases, "early", "middle") == {"early": 1, "middle": 1, "late": 2}


def test_of_two_that_cannot_both_be_newest_the_first_asked_for_is():
    releases = {"a": {1: [], 2: ["c==1"]}, "b": {1: [], 2: ["c==2"]}, "c": {1: [], 2: []}}
    assert solved(releases, "a", "b") == {"a": 2, "b": 1, "c": 1}
    assert solved(releases, "b", "a") == {"a": 1, "b": 2, "c": 2}


def test_an_extra_does_not_cost_its_package_its_turn():
    releases = {
        "a": {3: ["gone"], 2: ["c==1"], 1: []},
        "b": {1: [], 2: ["c==2"]},
        "c": {1: [], 2: []},
    }
    assert solved(releases, "a[x]", "b") == solved(releases, "a", "b") == {"a": 2, "b": 1, "c": 1}


def test_two_packages_that_each_pin_a_third_are_not_tried_in_all_pairs():
    releases = {
        "sync": {version: [f"core=={version}"] for version in range(1, 101)},
        "asynchronous": {version: [f"core=={version}"] for version in range(1, 31)},
        "core": {version: [] for version in range(1, 101)},
    }
    assert set(solved(releases, "sync", "asynchronous", most_setbacks=300).values()) == {30}


def test_packages_that_have_no_part_in_a_conflict_are_not_tried_in_their_other_versions():
    releases = {f"p{number}": {version: ["dates"] for version in (1, 2, 3)} for number in range(200)}
    releases |= {"dates": {1: [], 2: []}, "last": {1: ["inner"]}, "inner": {1: ["dates<2"]}}
    with pytest.raises(ConflictError, match=r"the test needs dates>=2; inner 1 needs dates<2$"):
        solved(releases, *(f"p{number}" for number in range(200)), "last", "dates>=2", most_setbacks=10)


def test_many_versions_with_one_conflict_are_told_as_the_newest():
    releases = {"a": {version: ["b<2"] for version in range(1, 50)} | {0: ["gone"]}, "b": {1: [], 2: []}}
    with pytest.raises(ConflictError) as failure:
        solved(releases, "a", "b>=2")
    assert (
        failure.value.message == "requirements conflict: the test needs b>=2; a 49 needs b<2; a 0 needs gone"
    )
    with pytest.raises(FailedError, match="no solution found after 20 conflicts"):
        solved(releases, "a", "b>=2", most_setbacks=20)
