import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.errors import FailedError
from builder.sources.index.listing import Indexes
from builder.sources.index.resolve import NoWheelError, TargetPython, resolve
from tests.support.upstream import FolderIndex

CP313 = TargetPython("cp313", "3.13.5", 41)
RISCV = "cp313-cp313-manylinux_2_39_riscv64"


def add(index, name, version, *requires, tag="py3-none-any", attributes=""):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {text}" for text in requires)]
        archive.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(lines))
    index.add(name, f"{name}-{version}-{tag}.whl", content.getvalue(), attributes)
    return index.path / name / f"{name}-{version}-{tag}.whl"


@pytest.fixture
def index(tmp_path):
    return FolderIndex(tmp_path / "index")


def chosen(index, *requirements, target=CP313, more=(), **options):
    indexes = Indexes((index.url, *(other.url for other in more)))
    return [
        wheel.pin.filename
        for wheel in resolve(requirements, target, indexes, index.path.parent / "cache", **options)
    ]


def test_tags_and_markers_are_the_targets_not_the_hosts(index):
    add(
        index,
        "a",
        "1",
        "b; platform_machine == 'riscv64'",
        "c; platform_machine == 'x86_64'",
        "c; python_version < '3.13'",
    )
    for tag in ("py3-none-any", RISCV, "cp313-cp313t-manylinux_2_39_riscv64"):
        add(index, "b", "1", tag=tag)
    for tag in (
        "cp313-cp313-manylinux_2_17_x86_64",
        "cp313-cp313-manylinux_2_42_riscv64",
        "cp313-cp313-musllinux_1_2_riscv64",
    ):
        add(index, "b", "2", tag=tag)
    assert chosen(index, "a") == ["a-1-py3-none-any.whl", f"b-1-{RISCV}.whl"]
    assert chosen(index, "b", target=TargetPython("cp313t", "3.13.5", 41)) == [
        "b-1-cp313-cp313t-manylinux_2_39_riscv64.whl"
    ]


def test_it_backtracks_and_follows_extras(index):
    add(index, "a", "2", "b<1")
    add(index, "a", "1", "b>=1", "c; extra == 'more-of-it'")
    add(index, "b", "1")
    add(index, "c", "1")
    assert [name[:3] for name in chosen(index, "a[More_Of_It]")] == ["a-1", "b-1", "c-1"]


def test_yanked_prerelease_and_too_new_versions_are_passed_over_unless_named(index):
    add(index, "a", "1")
    add(index, "a", "2", attributes="data-yanked")
    add(index, "a", "3", attributes='data-requires-python="&gt;=3.14"')
    add(index, "a", "4rc1")
    assert [chosen(index, text)[0].split("-")[1] for text in ("a", "a==2", "a>=4rc1")] == ["1", "2", "4rc1"]


def test_the_best_version_on_any_index_wins(index, tmp_path):
    other = FolderIndex(tmp_path / "other")
    add(index, "a", "1")
    add(other, "a", "2", tag=RISCV)
    assert chosen(index, "a", more=[other]) == [f"a-2-{RISCV}.whl"]


def test_a_fixed_wheel_has_no_rivals(index, tmp_path):
    add(index, "a", "2")
    assert chosen(index, "a", fixed=[add(FolderIndex(tmp_path / "own"), "a", "1")]) == [
        "a-1-py3-none-any.whl"
    ]


def test_a_missing_wheel_is_told_from_a_conflict(index):
    add(index, "a", "1", "b>=2")
    add(index, "b", "1")
    index.add_sdist("b", "2")
    with pytest.raises(NoWheelError, match="b>=2 has no riscv64 wheel for cp313"):
        chosen(index, "a")
    with pytest.raises(FailedError, match="requirements conflict"):
        chosen(index, "a", "b==1")


@pytest.mark.parametrize(
    "url", ["file:///etc/a-1-py3-none-any.whl", "git+https://127.0.0.1/a", "https://127.0.0.1/a-1.tar.gz"]
)
def test_a_project_cannot_name_a_file_of_the_host_or_code_to_run(index, url):
    with pytest.raises(FailedError, match="only a wheel's http"):
        chosen(index, f"a @ {url}")


@given(st.sets(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 10))
def test_the_newest_allowed_version_is_chosen(tmp_path_factory, versions, limit):
    index = FolderIndex(tmp_path_factory.mktemp("resolve") / "index")
    for version in versions:
        add(index, "a", version)
    if allowed := [version for version in versions if version < limit]:
        assert chosen(index, f"a<{limit}") == [f"a-{max(allowed)}-py3-none-any.whl"]
    else:
        with pytest.raises(NoWheelError):
            chosen(index, f"a<{limit}")
