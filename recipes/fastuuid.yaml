name: fastuuid
license: BSD-3-Clause
versions:
  "0.14.0": {sha256: "178947fc2f995b38497a74172adee64fdeb8b7ec18f2a5934d037641ba265d26"}
test:
  requires: [pytest, hypothesis]
  sources: [tests]
  run: pytest -q tests/test_uuid.py  # the other file holds benchmarks
