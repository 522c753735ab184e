name: cbor2
license: MIT
versions:
  "6.3.0": {sha256: "fd4d6b3533e966eec3fb33ce0f17e925fc09b512500ab7770867ebec7d7d5dc1"}
test:
  requires: [pytest, hypothesis]
  sources: [tests, docs]
  run: pytest -q tests
