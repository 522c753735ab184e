name: rpds-py
license: MIT
versions:
  "2026.12.2": {sha256: "25ef24f80492d603a231817ccbbb31c89807cc871b4cc092f326eb16d2682f81"}
test:
  requires: [pytest]
  sources: [tests]
  run: pytest -q tests
