name: ormsgpack
license: Apache-2.0 OR MIT
versions:
  "1.13.1": {sha256: "803143ae0ab68e55baa14967595332e5c372b7f27f1ddf1b5b115329b17ccc41"}
test:
  run: |
    python - <<'END'
    import ormsgpack
    assert ormsgpack.packb({"a": [1, -1, 0.5]}).hex() == "81a1619301ffcb3fe0000000000000"
    value = {"text": "µ" * 100, "large": 2**63, "bytes": b"\0", "none": None}
    assert ormsgpack.unpackb(ormsgpack.packb(value)) == value
    END
