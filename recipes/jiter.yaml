name: jiter
license: MIT
versions:
  "0.21.0": {sha256: "7c16b3907517644790b72a5c1616096caf355a018ef4431273b15493ce0b1eb8"}
build:
  before-all: cp crates/jiter-python/jiter.pyi .  # the sdist moves the project away from its type stubs
test:
  suite: true
  run: |
    python - <<'END'
    import jiter
    assert jiter.from_json(b'{"a": [1, 2.5, "\\u00e9", 18446744073709551616]}') == {"a": [1, 2.5, "é", 2**64]}
    assert jiter.from_json(b'{"cut": [1, 2', partial_mode=True) == {"cut": [1, 2]}
    END
