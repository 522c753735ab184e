name: orjson
license: MPL-2.0 AND (Apache-2.0 OR MIT)
versions:
  "3.13.0": {sha256: "d1de5eb04485110c5da4c657e49168995d55e076b1ce60f1a042e254f4186c4f"}
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import datetime, orjson
    value = {"when": datetime.date(2020, 1, 2), "text": "é\n" * 40, "number": 0.1}
    assert orjson.loads(orjson.dumps(value)) == value | {"when": "2020-01-02"}
    END
