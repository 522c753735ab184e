name: starlark-go
license: Apache-2.0
versions:
  "1.0.1": {sha256: "c46911421e395971b2bf84e49a55475aee7e25a4de4963afbf6137db91509adc"}
