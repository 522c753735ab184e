name: ijson
license: BSD-3-Clause AND ISC
versions:
  "3.6.0": {sha256: "ec8f9265524e724905ecf00bdd061c374baaa8d5045ef50425695fb06efb45f5"}
libraries: [yajl]
test:
  requires: [pytest]
  sources: [tests]
  run: |
    python -c 'import ijson; assert ijson.backend == "yajl2_c"'
    pytest -q tests
