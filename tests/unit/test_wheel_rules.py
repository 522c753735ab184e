"""Rules that several commands share: whether a wheel passed, where its METADATA is, what it bundles."""

import pytest

from builder.dispatch.dispatcher import open_dispatch
from builder.errors import FailedError, InputError, NotReadyError
from builder.fleet.remote.reply import collect, receive
from builder.pipeline.events import JobResult
from builder.pipeline.plan import Options
from builder.pipeline.steps.repair import require_all_listed
from builder.record import read_record, record_path
from builder.release.wheelhouse import Wheelhouse, passed_record
from builder.wheel.metadata import read_metadata, requires_dist
from tests.support.plain_wheels import INFO, plain_wheel
from tests.support.releases import Shop

ELF = b"\x7fELF"
ERROR = {"rule": "isa-baseline", "severity": "error", "wheel": "a", "file": None, "message": "no"}


def verdicts(shop, wheel):
    """Of reuse, requirements, a worker's reply and `publish`."""

    def accepts(action):
        try:
            action()
        except (InputError, NotReadyError):
            return False
        return True

    (log := shop.root / "job.log").touch()
    record = read_record(record_path(wheel)).model_copy(update={"log": str(log)})
    reply = collect("ticket", [JobResult(record, ("cp313",), (wheel,))], shop.wheelhouse)
    with open_dispatch(shop.workspace, Options(out=shop.root / "home"), print) as run:
        return [
            passed_record(wheel) is not None,
            Wheelhouse(shop.wheelhouse).usable("demo") == [wheel],
            accepts(lambda: receive(run, reply)),
            accepts(shop.publish),
        ]


@pytest.mark.parametrize(
    ("record", "passed"),
    [
        ({}, True),
        ({"status": "cached", "findings": [ERROR | {"waived": "chosen at run time"}]}, True),
        ({"status": "failed"}, False),
        ({"failure": {"step": "test", "message": "no"}}, False),
        ({"tested": []}, False),
        ({"findings": [ERROR]}, False),
        ({"outputs": []}, False),
    ],
)
def test_every_command_agrees_on_whether_a_wheel_passed(tmp_path, record, passed):
    shop = Shop(tmp_path)
    assert verdicts(shop, shop.wheel(**record)) == [passed] * 4


def test_no_command_takes_a_wheel_that_changed_after_its_test(tmp_path):
    shop = Shop(tmp_path)
    wheel = shop.wheel()
    wheel.write_bytes(wheel.read_bytes() + b"\0")
    assert verdicts(shop, wheel) == [False] * 4


def test_a_wheels_own_metadata_is_read_and_not_that_of_what_it_vendors(tmp_path):
    others = dict.fromkeys(
        ["a-1.dist-info/METADATA", "demo/_vendor/demo-1.dist-info/METADATA"], "Requires-Dist: no"
    )
    wheel = plain_wheel(
        tmp_path, others, fields="Requires-Dist: one;\r\n  extra == 'x'\r\nrequires-dist: two\n"
    )
    assert requires_dist(read_metadata(wheel)) == ["one; extra == 'x'", "two"]


def test_a_wheel_without_metadata_is_named(tmp_path):
    wheel = plain_wheel(tmp_path, {f"{INFO}/METADATA": None})
    for content in (wheel.read_bytes(), b"no zip file"):
        wheel.write_bytes(content)
        with pytest.raises(InputError, match=f"{wheel.name}: not a wheel with METADATA"):
            read_metadata(wheel)


@pytest.mark.parametrize("listed", [[], ["liba-1234abcd.so.1", "libb-1234abcd.so.1"], ["liba.so.1"]])
def test_the_list_of_bundled_libraries_must_be_what_the_wheel_gained(tmp_path, listed):
    own = {"demo/m.so": ELF, "demo.libs/libown.so": ELF, "demo-1.0.data/scripts/tool": ELF}
    moved = {"demo-1.0.data/scripts/tool": "#!python", "demo.scripts/tool": ELF}
    raw = plain_wheel(tmp_path / "raw", own)
    repaired = plain_wheel(tmp_path / "repaired", own | moved | {"demo.libs/liba-1234abcd.so.1": ELF})
    require_all_listed(raw, repaired, ["liba-1234abcd.so.1"])
    with pytest.raises(FailedError, match=r"repair bundled liba-1234abcd\.so\.1, but listed"):
        require_all_listed(raw, repaired, listed)
