name: zstandard
license: BSD-3-Clause
versions:
  "0.26.0": {sha256: "f8512a3ab00919f3a0352a02478b342bf33f6e71909a07e68a30a87b16c96471"}
test:
  imports: [zstandard.backend_c]
  requires: [pytest]
  sources: [tests]
  run: pytest -q tests
