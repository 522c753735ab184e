name: pyroaring
license: MIT
versions:
  "1.2.0": {sha256: "e33bf8fc8d8aad7373f62147cb5dbfaf0fdcf19af8069d034cd8ef4fb41a78af"}
test:
  run: |
    python - <<'END'
    from pyroaring import BitMap, BitMap64
    even, thirds = BitMap(range(0, 300_000, 2)), BitMap(range(0, 300_000, 3))
    assert even & thirds == BitMap(range(0, 300_000, 6)) and len(even | thirds) == 200_000
    assert BitMap.deserialize(thirds.serialize()) == thirds
    assert BitMap64([2**40, 1]).max() == 2**40
    END
