"""What `publish` takes and refuses, with a folder as its target."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from builder.errors import FailedError, InputError
from builder.record import CopyleftSource, record_path
from builder.release.publish.plan import PublishOptions, plan_publications
from builder.release.publish.upload import publish
from builder.release.targets import Destination
from builder.release.targets.folder import FolderTarget
from builder.sources.index.listing import Indexes
from builder.spec import parse_spec
from tests.support.releases import Shop

UNFETCHED = CopyleftSource(package="libgpl", version="1.0", libraries=["libgpl.so.1"], problem="404")
ERROR = {"rule": "isa", "severity": "error", "wheel": "w", "file": None, "message": "vector code"}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def listed(folder, name="demo"):
    return Indexes((f"{folder}/simple",)).files(name)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*") if path.is_file()}


def test_the_ledger_and_the_index_describe_the_file(shop):
    wheel = shop.wheel(status="cached", findings=[ERROR | {"waived": "dispatched at run time"}])
    assert shop.publish() == {wheel.name: "uploaded"}
    [entry], [link] = shop.release().files, listed(shop.public)
    assert (entry.size, entry.requires_python) == (wheel.stat().st_size, ">=3.9,<4")
    assert entry.upload_time is not None
    assert (link.url, link.sha256, link.requires_python) == (entry.url, entry.sha256, entry.requires_python)
    assert link.metadata_sha256 == entry.metadata_sha256 is not None


def test_second_publish_touches_nothing(shop):
    wheel = shop.wheel()
    shop.publish()
    before = snapshot(shop.public) | snapshot(shop.root / "packages")
    assert shop.publish() == {wheel.name: "unchanged"}
    assert snapshot(shop.public) | snapshot(shop.root / "packages") == before


def test_a_dry_run_writes_nothing(shop):
    wheel = shop.wheel()
    assert shop.publish(dry_run=True) == {wheel.name: "planned"}
    assert [path.name for path in shop.root.iterdir()] == ["wheelhouse"]


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"status": "failed"}, 'its record says "failed"'),
        ({"status": "running"}, 'its record says "running"'),
        ({"trial": "pull request 7"}, "unreleased code"),
        ({"outputs": []}, "that of another wheel"),
        ({"tested": []}, "no Python on which it was tested"),
        ({"findings": [ERROR]}, r"failed the audit \(isa\)"),
        ({"inputs": {"recipe": {"colour": "red"}}}, "its recipe cannot be read"),
        ({"copyleft_sources": [{"package": "../.."}]}, "is not the name of a file"),
    ],
)
def test_one_wheel_that_did_not_pass_stops_them_all(shop, record, said):
    shop.wheel("aaa")
    shop.wheel("zzz", **record)
    with pytest.raises(InputError, match=said):
        shop.publish()
    assert not shop.public.exists()


def test_changed_bytes_and_a_missing_record_are_both_reported(shop):
    with shop.wheel("changed").open("ab") as file:
        file.write(b"\0")
    record_path(shop.wheel("orphan")).unlink()
    with pytest.raises(InputError, match=r"(?s)has changed since it was tested.*has no record"):
        shop.publish()


def test_a_wheel_that_changes_after_the_check_is_not_published(shop):
    wheel = shop.wheel()
    plan = plan_publications(shop.workspace, PublishOptions(shop.wheelhouse))
    wheel.write_bytes(b"other")
    with pytest.raises(FailedError, match="changed while"):
        publish(shop.workspace, plan.publications, Destination(FolderTarget(shop.public)), print)
    assert not list(shop.public.rglob("*.whl"))


def test_a_spec_selects_and_other_wheels_do_not_matter(shop):
    chosen = shop.wheel(version="2.0")
    shop.wheel(version="1.0", status="failed")
    (shop.wheelhouse / "junk.whl").write_text("junk")
    assert list(shop.publish(specs=[parse_spec("Demo==2.*")])) == [chosen.name]
    with pytest.raises(InputError, match="other matches no wheel"):
        shop.publish(specs=[parse_spec("other")])


def test_a_missing_python_is_refused_until_the_ledger_or_the_wheelhouse_has_it(shop):
    shop.recipe(pythons=["cp313", "cp314"])
    first = shop.wheel()
    with pytest.raises(InputError, match=r"demo 1\.0 has no wheel for cp314"):
        shop.publish()
    assert shop.publish(skip_incomplete=True) == {}
    shop.publish(partial=True)
    first.unlink()
    shop.wheel(tag="cp314-cp314")
    shop.publish()
    assert len(shop.release().files) == len(listed(shop.public)) == 2


def test_the_image_that_built_a_version_says_which_pythons_it_needs(shop):
    for tag in ("cp313-cp313", "cp314-cp314"):
        shop.wheel(tag=tag, inputs={}, image={"name": "debian"})
    assert len(shop.publish()) == 2


def test_an_incomplete_dependency_without_a_recipe_is_left_out_unless_named(shop):
    shop.recipe()
    wheels = [shop.wheel("complete"), shop.wheel()]
    shop.wheel("dependency", inputs={})
    assert list(shop.publish()) == [wheel.name for wheel in wheels]
    with pytest.raises(InputError, match="has no wheel for cp312"):
        shop.publish(specs=[parse_spec("dependency")])


@pytest.mark.parametrize("forgotten", ["public", "packages"])
def test_other_bytes_under_a_published_name_need_a_build_tag(shop, forgotten):
    shop.wheel()
    shop.publish()
    shutil.rmtree(shop.root / forgotten)
    shop.wheel("aaa")
    shop.wheel(content="rebuilt")
    with pytest.raises(FailedError, match="with other bytes") as raised:
        shop.publish()
    assert "--build-tag" in raised.value.hint
    assert not (shop.public / "files/aaa").exists()
    replacement = shop.wheel(tag="1-cp313-cp313", content="rebuilt")
    assert shop.publish(specs=[parse_spec("demo")]) == {replacement.name: "uploaded"}


def test_the_ledger_prefers_a_public_address_and_then_keeps_it(shop):
    shop.wheel()
    addresses = []
    for base, relink in (
        (None, False),
        ("https://a.example", False),
        (None, False),
        ("https://b.example", True),
    ):
        shop.publish(FolderTarget(shop.public, base), relink=relink)
        addresses.append(shop.release().files[0].url.partition("/files/")[0])
    assert addresses == [shop.public.as_uri(), "https://a.example", "https://a.example", "https://b.example"]


def test_workspaces_that_share_a_folder_lose_none_of_each_others_files(tmp_path):
    shops = [Shop(tmp_path / str(number)) for number in range(4)]
    for number, shop in enumerate(shops):
        shop.wheel(version=f"1.{number}")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda shop: shop.publish(FolderTarget(tmp_path / "shared")), shops))
    assert len(listed(tmp_path / "shared")) == 4


def test_sources_go_beside_the_wheels_or_to_their_own_target(shop):
    shop.wheel(copyleft_sources=[shop.source()])
    shop.publish(sources=FolderTarget(shop.root / "gpl"))
    assert (
        shop.release().sources[0].url == (shop.root / "gpl/sources/demo/1.0/libgpl_1.0.orig.tar.gz").as_uri()
    )
    assert not (shop.public / "sources").exists()
    shop.publish()
    assert (shop.public / "sources/demo/1.0/libgpl_1.0.orig.tar.gz").read_text() == "source of 1.0"


def test_a_collected_source_must_be_intact(shop):
    shop.wheel(copyleft_sources=[shop.source()])
    (shop.wheelhouse / "sources/libgpl/libgpl_1.0.orig.tar.gz").write_text("other")
    with pytest.raises(InputError, match="has changed"):
        shop.publish(without_sources="no reason covers this")


def test_a_source_that_could_not_be_had_needs_a_reason_or_a_file(shop):
    shop.wheel("other", copyleft_sources=[shop.source("libgpl_0.9.tar.gz", "0.9")])
    shop.wheel(copyleft_sources=[UNFETCHED])
    with pytest.raises(InputError, match=r"the source of libgpl 1\.0 is owed"):
        shop.publish()
    shop.publish(without_sources="offered in writing")
    shop.publish()
    assert (shop.release().sources, shop.release().sources_withheld) == ((), {"libgpl": "offered in writing"})
    (shop.wheelhouse / "sources/libgpl/mine.tar.gz").write_text("supplied")
    shop.publish()
    assert [file.filename for file in shop.release().sources] == ["mine.tar.gz"]
    assert shop.release().sources_withheld == {}


def test_a_recipe_says_why_a_source_is_withheld_and_a_signature_is_not_owed(shop):
    shop.recipe(more="licenses: {withheld-sources: {libother: offered in writing}}")
    archive, signature = shop.source(), shop.source("libgpl_1.0.orig.tar.gz.asc")
    (shop.wheelhouse / "sources/libgpl" / signature.files[0].filename).unlink()
    both = archive.model_copy(update={"files": archive.files + signature.files})
    shop.wheel(copyleft_sources=[both, UNFETCHED.model_copy(update={"package": "libother"})])
    shop.publish()
    assert [file.filename for file in shop.release().sources] == ["libgpl_1.0.orig.tar.gz"]
    assert shop.release().sources_withheld == {"libother": "offered in writing"}


def test_with_keep_going_a_refused_version_holds_up_no_other(shop):
    shop.wheel("clash")
    shop.publish()
    shutil.rmtree(shop.root / "packages")
    shop.wheel("clash", content="rebuilt")
    shop.wheel("failed", status="failed")
    shop.wheel("failed", tag="cp314-cp314")
    shop.wheel("owing", copyleft_sources=[UNFETCHED])
    shop.wheel("typo")
    shop.recipe("typo", more="licence: MIT")
    (shop.wheelhouse / "junk.whl").write_text("junk")
    good = shop.wheel("failed", version="2.0")
    refused = dict.fromkeys(["clash 1.0", "failed 1.0", "owing 1.0", "typo 1.0", "junk-whl"], "refused")
    assert shop.publish(keep_going=True) == {good.name: "uploaded"} | refused


def test_a_wrong_size_in_the_ledger_is_repaired_or_without_a_hash_refused(shop):
    size = shop.wheel().stat().st_size
    shop.publish()
    ledger = shop.root / "packages/demo.yaml"
    wrong = ledger.read_text().replace(f"size: {size}", "size: 1")
    ledger.write_text(wrong)
    shop.publish()
    assert shop.release().files[0].size == size
    ledger.write_text(re.sub(r" +sha256: .*\n", "", wrong))
    with pytest.raises(FailedError, match="with another size"):
        shop.publish()


def test_the_ledger_tells_how_a_wheel_was_built_and_tested(shop):
    shop.wheel(
        image={"name": "debian", "digest": "sha256:ab"},
        acceleration={"used": "exact"},
        tested=[{"python": "cp313", "cpu": "u54", "machine": "vm", "kernel": "6.12"}],
        bundled=[{"filename": "libz.so.1", "package": "zlib1g", "license": "Zlib"}],
        comparison={"wheel": "theirs.whl"},
        differences=[{"kind": "stubs", "message": "lacks _fast"}],
        findings=[ERROR | {"waived": "dispatched at run time"}],
        host={"architecture": "x86_64", "name": "private-host"},
    )
    shop.publish()
    facts = shop.release().files[0].build
    assert (facts.image, facts.compiler, facts.tested[0].kernel) == ("debian", "exact", "6.12")
    assert (facts.bundled[0].license, facts.differences[0].message) == ("Zlib", "lacks _fast")
    assert facts.waived == {"isa": "dispatched at run time"}
    assert "private-host" not in (shop.root / "packages/demo.yaml").read_text()


def test_a_wheel_that_lacks_a_feature_is_published_only_with_a_waiver(shop):
    lack = {"differences": [{"kind": "library", "message": "lacks libz"}]}
    shop.wheel(**lack)
    with pytest.raises(InputError, match="cannot be published: it lacks libz"):
        shop.publish()
    shop.wheel(**lack, findings=[ERROR | {"rule": "upstream-library", "waived": "no board has it"}])
    assert shop.publish()


def test_the_further_wheels_of_a_recipe_go_out_with_it_or_not_at_all(shop):
    shop.recipe(more="build: {also: [demo-tools]}")
    shop.wheel("requirement")
    further = {"name": "demo-tools", "version": "7", "inputs": {"recipe": {"name": "Demo", "version": "1.0"}}}
    wheels = [shop.wheel(**further), shop.wheel()]
    assert list(shop.publish(specs=[parse_spec("demo==1.0")])) == [wheel.name for wheel in wheels]
    assert len(shop.release("demo-tools", "7").files) == 1
    shutil.rmtree(shop.root / "packages")
    shop.wheel(**further, content="rebuilt")
    assert shop.publish(specs=[parse_spec("demo")], keep_going=True) == {"demo 1.0": "refused"}
