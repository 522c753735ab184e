name: cffi
license: MIT-0
versions:
  "2.1.1": {sha256: "dd31f52ea1086513bb9df30f8fcee9b8918323ae067a3d5b78bc826a000712be"}
system-packages: {apt: [libffi-dev], dnf: [libffi-devel]}
test:
  suite: true
  suite-timeout: 2m
  requires: [setuptools]  # for the tests that compile a module
  run: python -c "import cffi; ffi = cffi.FFI(); ffi.cdef('int abs(int);'); assert ffi.dlopen(None).abs(-7) == 7"
