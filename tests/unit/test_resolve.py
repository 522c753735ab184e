import pytest
from packaging.requirements import Requirement

from builder.errors import FailedError
from builder.sources.index.candidates import CandidateFinder, Restrictions
from builder.sources.index.listing import Indexes, local_wheels
from builder.sources.index.needs import ConflictError, NoWheelError, parse_requirements
from builder.sources.index.resolve import choose, fixed_to, resolve
from builder.sources.index.target import TargetPython
from tests.support.release_files import RISCV, X86, add_source, add_wheel
from tests.support.upstream import FolderIndex, names_in

CP313 = TargetPython("cp313", "3.13.5", 41)


@pytest.fixture
def index(tmp_path):
    return FolderIndex(tmp_path / "index")


def choices(index, *requirements, target=CP313, more=(), built=(), recipes=None, **rules):
    finder = CandidateFinder(
        Indexes((index.url, *(other.url for other in more))),
        index.path.parent / "cache",
        lambda name: local_wheels(built, name),
        lambda name: (recipes or {}).get(name, ()),
    )
    return choose(parse_requirements(requirements, "the test"), target, finder, Restrictions(**rules))


def chosen(index, *requirements, **options):
    found = (choice.candidate for choice in choices(index, *requirements, **options))
    return sorted(each.file.filename if each.file else str(each) for each in found)


def versions(index, *requirements, **options):
    return sorted(str(choice.candidate) for choice in choices(index, *requirements, **options))


def test_tags_and_markers_are_the_targets_not_the_hosts(index):
    needs = [
        "b; platform_machine == 'riscv64'",
        "c; platform_machine == 'x86_64'",
        "c; python_version < '3.13'",
    ]
    add_wheel(index, "a", "1", *needs)
    for tag in ("py3-none-any", RISCV, "cp313-cp313t-manylinux_2_39_riscv64"):
        add_wheel(index, "b", "1", tag=tag)
    for tag in (X86, "cp313-cp313-manylinux_2_42_riscv64", "cp313-cp313-musllinux_1_2_riscv64"):
        add_wheel(index, "b", "2", tag=tag)
    assert chosen(index, "a") == ["a-1-py3-none-any.whl", f"b-1-{RISCV}.whl"]
    assert chosen(index, "b", target=TargetPython("cp313t", "3.13.5", 41)) == [
        "b-1-cp313-cp313t-manylinux_2_39_riscv64.whl"
    ]


def test_it_backtracks_and_follows_extras_and_says_why(index):
    add_wheel(index, "a", "2", "b<1")
    add_wheel(index, "a", "1", "b>=1", "c; extra == 'more-of-it'")
    add_wheel(index, "b", "1")
    add_wheel(index, "c", "1")
    assert versions(index, "a[More_Of_It]") == ["a 1", "b 1", "c 1"]
    assert [choice.passed_over for choice in choices(index, "a")] == [
        None,
        "2 cannot be used, as a 2 needs b<1, which matches no version",
    ]


def test_yanked_prerelease_and_too_new_versions_are_passed_over_unless_named(index):
    add_wheel(index, "a", "1")
    add_wheel(index, "a", "2", attributes="data-yanked")
    add_wheel(index, "a", "3", attributes='data-requires-python="&gt;=3.14"')
    add_wheel(index, "a", "3.1", python=">=3.14")
    add_wheel(index, "a", "4rc1")
    assert [versions(index, text) for text in ("a", "a==2", "a>=4rc1")] == [["a 1"], ["a 2"], ["a 4rc1"]]
    assert versions(index, "a", prereleases=True) == ["a 4rc1"]
    with pytest.raises(NoWheelError, match=r"a 3\.1 needs Python>=3\.14, which rules out cp313"):
        chosen(index, "a==3.1")


def test_a_live_file_beats_a_yanked_one_of_the_same_version(index):
    add_wheel(index, "a", "1", tag="1-py3-none-any")
    add_wheel(index, "a", "1", tag=f"2-{RISCV}", attributes="data-yanked")
    assert chosen(index, "a==1") == ["a-1-1-py3-none-any.whl"]


def test_the_best_version_wins_on_any_index_and_in_the_wheelhouse(index, tmp_path):
    other = FolderIndex(tmp_path / "other")
    add_wheel(index, "a", "1")
    add_wheel(other, "a", "2", tag=RISCV)
    assert versions(index, "a", more=[other]) == ["a 2"]
    own = add_wheel(FolderIndex(tmp_path / "own"), "a", "2", tag=RISCV)
    assert choices(index, "a", more=[other], built=[own])[0].candidate.file.is_in_wheelhouse


def test_a_fixed_wheel_has_no_rivals(index, tmp_path):
    add_wheel(index, "a", "2")
    fixed = fixed_to([add_wheel(FolderIndex(tmp_path / "own"), "a", "1")])
    assert versions(index, "a", fixed=fixed) == ["a 1"]
    with pytest.raises(ConflictError, match=r"needs a>1; a-1-py3-none-any\.whl needs a==1"):
        chosen(index, "a>1", fixed=fixed)


@pytest.mark.parametrize("prefer", ["newest", "riscv64", "wheels"])
def test_a_package_is_not_downgraded_to_spare_a_build_of_another(index, tmp_path, prefer):
    add_wheel(index, "a", "2.0", "core")
    add_wheel(index, "a", "0.1")
    assert versions(index, "a", prefer=prefer, recipes={"core": ["1"]}) == ["a 2.0", "core 1"]
    own = add_wheel(FolderIndex(tmp_path / "own"), "core", "1", tag=RISCV)
    assert versions(index, "a", prefer=prefer, built=[own]) == ["a 2.0", "core 1"]
    add_source(index, "core", "1", "base")
    add_source(index, "base", "1")
    assert [str(each.candidate) for each in choices(index, "a", prefer=prefer)] == [
        "base 1",
        "core 1",
        "a 2.0",
    ]


def test_an_older_wheel_goes_before_a_newer_source_only_where_that_is_asked_for(index):
    for name, tag in (("native", RISCV), ("pure", "py3-none-any")):
        add_wheel(index, name, "1", tag=tag)
        add_source(index, name, "2")
    assert versions(index, "native", "pure") == ["native 2", "pure 2"]
    assert versions(index, "native", "pure", prefer="riscv64") == ["native 1", "pure 2"]
    assert versions(index, "native", "pure", prefer="wheels") == ["native 1", "pure 1"]
    assert choices(index, "native", prefer="wheels")[0].passed_over == "2 has no riscv64 wheel"


def test_a_recipes_version_goes_before_other_sdists(index):
    for version in ("1", "2", "3"):
        add_source(index, "a", version)
    assert [versions(index, text, recipes={"a": ["2"]}) for text in ("a", "a!=2")] == [["a 2"], ["a 3"]]


def test_a_conflict_is_told_from_a_lack_whichever_comes_first(index, tmp_path):
    add_wheel(index, "a", "1", "b>=2")
    add_wheel(index, "b", "1")
    add_source(index, "b", "2")
    add_wheel(index, "closed", "1", tag=X86)
    for wanted in (["a", "b==1"], ["b>=2", "b<2"], ["b<2", "b>=2"]):
        with pytest.raises(ConflictError, match="needs b>=2"):
            chosen(index, *wanted)
    for wanted, problem in (
        ("closed", "no riscv64 wheel for cp313, and no recipe"),
        ("typo", "no such package"),
    ):
        with pytest.raises(NoWheelError, match=problem):
            chosen(index, "a", wanted)
    with pytest.raises(NoWheelError, match="a 1 needs b>=2, which has no riscv64 wheel for cp313"):
        resolve(["a"], CP313, Indexes((index.url,)), tmp_path)


def test_an_override_replaces_every_pin_and_neither_it_nor_a_constraint_adds_a_package(index):
    add_wheel(index, "a", "1", "tool[x]<2")
    for version in ("1", "2", "3"):
        add_wheel(index, "tool", version, "b; extra == 'x'")
    add_wheel(index, "b", "1")
    overrides, constraints = (
        [Requirement("Tool>=2"), Requirement("c")],
        [Requirement("tool<3"), Requirement("d")],
    )
    assert versions(index, "a", "tool==1", overrides=overrides, constraints=constraints) == [
        "a 1",
        "b 1",
        "tool 2",
    ]


def test_metadata_is_read_without_the_wheel_where_the_index_offers_it(index):
    add_wheel(index, "a", "2", "b>1", pep658=True).unlink()
    add_wheel(index, "a", "1", "b", pep658=True).unlink()
    add_wheel(index, "b", "1", "c", tag=X86, pep658=True).unlink()
    add_source(index, "b", "1")
    add_wheel(index, "c", "1", attributes='data-core-metadata="true"')
    assert versions(index, "a") == ["a 1", "b 1", "c 1"]
    fetched = [names_in(folder)[0] for folder in (index.path.parent / "cache/downloads").glob("[!.]*")]
    assert [name for name in fetched if not name.endswith(".metadata")] == ["c-1-py3-none-any.whl"]


def test_an_old_sdists_needs_come_from_a_wheel_for_another_platform(index):
    index.add_sdist("a", "1", {"PKG-INFO": "Metadata-Version: 2.1\nName: a\nVersion: 1\n"})
    add_wheel(index, "a", "1", "b", "c; sys_platform == 'win32'", tag="cp313-cp313-win_amd64")
    add_wheel(index, "b", "1")
    assert chosen(index, "a") == ["a-1.tar.gz", "b-1-py3-none-any.whl"]


@pytest.mark.parametrize(
    "url", ["file:///etc/a-1-py3-none-any.whl", "git+https://127.0.0.1/a", "https://127.0.0.1/a-1.tar.gz"]
)
def test_a_project_cannot_name_a_file_of_the_host_or_code_to_run(index, url):
    with pytest.raises(FailedError, match="only a wheel's http"):
        chosen(index, f"a @ {url}")
