name: tornado
license: Apache-2.0
build:
  driver: cibuildwheel
  kind: abi3
versions:
  "6.6.2": {sha256: "1e33a35c0c4add27f741305ba03a8730db5d15d2198c7bb85101843822bd1595"}
