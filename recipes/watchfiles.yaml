name: watchfiles
license: MIT
versions:
  "1.3.0": {sha256: "99aee4a07847c06820765fd7b1b49ceac4f3f711ccb7d104655a33231de1c207"}
build:
  kind: abi3  # upstream's wheel is cp310-abi3
test:
  suite: true
  run: |
    python - <<'END'
    import pathlib, tempfile, threading, watchfiles
    file = pathlib.Path(tempfile.mkdtemp(), "new")
    threading.Timer(3, file.touch).start()
    changes = next(watchfiles.watch(file.parent, rust_timeout=60_000, yield_on_timeout=True))
    assert (watchfiles.Change.added, str(file)) in changes
    END
