name: fastuuid
license: BSD-3-Clause
versions:
  "0.14.0": {sha256: "178947fc2f995b38497a74172adee64fdeb8b7ec18f2a5934d037641ba265d26"}
test:
  run: |
    python - <<'END'
    import uuid, fastuuid
    assert str(fastuuid.uuid5(fastuuid.UUID(str(uuid.NAMESPACE_DNS)), b"example.org")) == str(uuid.uuid5(uuid.NAMESPACE_DNS, "example.org"))
    assert len(set(fastuuid.uuid4_as_strings_bulk(1000))) == 1000
    END
