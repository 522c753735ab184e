name: regex
license: Apache-2.0 AND CNRI-Python
versions:
  "2026.12.23": {sha256: "eb23d2a9bb8380da2fd1020325c225f4d1131e748e965fce793b84b6b002fbbd"}
test:
  run: python -m unittest regex.tests.test_regex
