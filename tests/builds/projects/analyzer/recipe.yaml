# The shape of recipes/perf-analyzer.yaml, small enough to build in a test.
name: analyzer
license: MIT
image: debian
source: {git: "https://git.invalid/upstream"}
versions:
  "1.0": {commit: "@UPSTREAM@"}
resources:
  digits: {git: "https://git.invalid/resource", commit: "@RESOURCE@"}
system-packages: {apt: [libssl-dev]}
env:
  CMAKE_POLICY_VERSION_MINIMUM: "3.5"
  LDFLAGS: -Wl,-Ttext-segment=0x200000
  OUT: /tmp/build
build:
  kind: py3-none
  requires: [cmake>=4]
  before-all: |
    install -D "$RESOURCES_DIR/digits/digits.h" "$PREFIX/include/digits.h"
    cmake -S tool -B "$OUT" -DCMAKE_BUILD_TYPE=Release
    cmake --build "$OUT"
    "$OUT/unit_tests"
    install -D "$OUT/analyzer" src/analyzer/bin/analyzer
licenses:
  files: {LICENSE.digits: $RESOURCES_DIR/digits/COPYING}
test:
  run: |
    [[ $(analyzer --version) == "analyzer 1.0 (commit ${COMMIT:0:7}) ba" ]]
    [[ ! -e /tmp/build && ! -e /usr/include/openssl ]]
