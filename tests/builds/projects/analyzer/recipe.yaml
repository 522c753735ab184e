# The shape of recipes/perf-analyzer.yaml, small enough to build in a test.
# That recipe's own lines for its superbuild take the place of the marker.
name: analyzer
license: MIT
image: debian
pythons: [cp313, cp314]
source: {git: "https://git.invalid/upstream"}
versions:
  "1.0": {commit: "@UPSTREAM@"}
resources:
  digits: {git: "https://git.invalid/resource", commit: "@RESOURCE@"}
system-packages: {apt: [libssl-dev], dnf: [openssl-devel], disable-repos: [extras]}
env:
  CMAKE_POLICY_VERSION_MINIMUM: "3.5"
  LDFLAGS: -Wl,-Ttext-segment=0x200000
  BRANCH: r1
  OUT: /tmp/build
  GRPC: $OUT/grpc
build:
  kind: py3-none
  requires: [cmake>=4]
  before-all: |
    install -D "$RESOURCES_DIR/digits/digits.h" "$PREFIX/include/digits.h"
    @SUPERBUILD@
    "$OUT/tool/unit_tests"
    install -D "$OUT/tool/analyzer" src/analyzer/bin/analyzer
licenses:
  files: {LICENSE.digits: $RESOURCES_DIR/digits/COPYING}
test:
  run: |
    [[ $(analyzer --version) == "analyzer 1.0 (commit ${COMMIT:0:7}) ba" ]]
    [[ ! -e /tmp/build && ! -e /usr/include/openssl ]]
