name: ujson
license: BSD-3-Clause AND TCL
versions:
  "6.1.0": {sha256: "aef7ea4cd9e2e9f8a35c4538a9780d58c80d76c5da66a8dad269b4cc6d930c29"}
test:
  requires: [pytest]
  sources: [tests]
  run: pytest -q tests
