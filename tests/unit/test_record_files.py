import json
from datetime import UTC, datetime

import pytest

from builder.errors import InputError
from builder.record import FileHash, Record, read_record, record_path, write_record
from tests.support.upstream import names_in

RECORD = Record(
    id="1",
    run="r",
    name="demo",
    version="1.10",
    python="cp313",
    status="built",
    queued_at=datetime(2026, 1, 1, tzinfo=UTC),
    outputs=(FileHash(filename="demo.whl", sha256="0" * 64),),
)


def test_a_record_lies_beside_its_wheel_and_reads_back_the_same(tmp_path):
    path = record_path(tmp_path / "demo-1.10-py3-none-any.whl")
    write_record(path, RECORD)
    assert names_in(tmp_path) == ["demo-1.10-py3-none-any.whl.record.json"]
    assert read_record(path) == RECORD


def test_fields_of_a_later_release_are_ignored(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(RECORD.model_dump(mode="json") | {"later": 1}))
    assert read_record(tmp_path / "r.json") == RECORD


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read the record"),
        (b'{"id": ', "not a record"),
        (b"\xff", "not a record"),
        (b"[" * 100_000, "not a record"),
        (b"[]", "not a record: top level"),
        (b'{"format": 99}', "record format 99 is newer"),
        (RECORD.model_dump_json().replace("built", "odd").encode(), "not a record: status"),
    ],
    ids=range(7),
)
def test_a_bad_record_names_its_file_and_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"r\.json: {message}"):
        read_record(tmp_path / "r.json")
