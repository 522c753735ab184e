name: PyYAML
license: MIT
versions:
  "6.0.5": {sha256: "0a4ff1cc504d5eb9d6b29df2b701379809d9a98a6d30c09a0ae135feb9b3b5f4"}
system-packages: {apt: [libyaml-dev], dnf: [libyaml-devel]}
env: {PYYAML_FORCE_LIBYAML: "1"}
test:
  requires: [pytest]
  sources: [tests]
  run: pytest -q tests
