from builder.release.ledger import update_ledger
from builder.release.live_index import check_package
from builder.release.yanking import with_yanks
from builder.sources.index.listing import Indexes, forget_listings
from tests.support.releases import Shop


def test_the_newest_wheels_are_fetched_and_every_difference_from_the_ledger_is_named(tmp_path):
    shop = Shop(tmp_path)
    old, new, _candidate = (shop.wheel(version=version) for version in ("1.0", "2.0", "3.0rc1"))
    shop.publish()
    index = Indexes((f"{shop.public}/simple",))
    check = check_package(shop.workspace, "demo", index, tmp_path / "live")
    assert (check.problems, [path.read_bytes() for path in check.downloaded]) == ([], [new.read_bytes()])

    update_ledger(shop.workspace, "demo", lambda ledger: with_yanks(ledger, {old.name: ""}))
    page = shop.public / "simple/demo/index.html"
    page.write_text(page.read_text().replace("3.0rc1", "3.0rc2"))
    (shop.public / "files/demo" / new.name).write_text("damaged")
    forget_listings()
    problems = check_package(shop.workspace, "demo", index, tmp_path / "live").problems
    expected = ["is yanked in the ledger only", "is not on the index", "does not have the pinned sha256"]
    assert [part in problem for part, problem in zip(expected, problems, strict=True)] == [True] * 3
