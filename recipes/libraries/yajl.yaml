name: yajl
license: ISC
source: {debian: yajl}
versions:
  "2.1.0": {sha256: "3fb73364a5a30efe615046d07e6db9d09fd2b41c763c5f7d3bfb121cd5c5ac5a"}
