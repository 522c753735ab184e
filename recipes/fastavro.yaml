name: fastavro
license: MIT
versions:
  "1.14.0": {sha256: "4f613bc4d666ccc25b6568197f223ecab691016147ed3ac9b851bd75446f0e75"}
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import io, fastavro
    from fastavro import _read, _write
    schema = {"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}, {"name": "x", "type": "double"}]}
    rows, file = [{"n": -(2**62), "x": 0.1}], io.BytesIO()
    _write.writer(file, schema, rows, codec="deflate")
    assert list(_read.reader(io.BytesIO(file.getvalue()))) == rows
    END
