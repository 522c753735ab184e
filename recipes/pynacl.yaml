name: PyNaCl
license: Apache-2.0
versions:
  "1.6.2": {sha256: "018494d6d696ae03c7e656e5e74cdfd8ea1326962cc401bcf018f1ed8436811c"}
build:
  kind: abi3  # upstream's wheel is cp38-abi3
test:
  requires: [pytest, hypothesis]
  sources: [tests]
  run: pytest -q tests
