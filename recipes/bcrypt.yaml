name: bcrypt
license: Apache-2.0
versions:
  "5.1.0": {sha256: "2af663381d5f8846b05b05b375ec6f86f6d483990f4b902e95cf287ed86a8e77"}
build:
  kind: abi3  # upstream's wheel is cp39-abi3
  config-settings:
    "--build-option": "--py-limited-api=cp39"  # upstream's wheel is cp39-abi3
test:
  requires: [pytest]
  sources: [tests]
  run: pytest -q tests
