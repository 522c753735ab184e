name: perf-analyzer
notes: CMake clones dependencies from a moving branch, so this build is not fully pinned.
source:
  git: https://github.com/triton-inference-server/perf_analyzer
versions:
  "2.60.0":
    commit: "3a49a23abf06242ed170ee479b5e2e080e4250e6"   # upstream tags no release
    env: {BRANCH: r26.04}
resources:
  # Rocky 10 has no package of it, and release 1.1.0 fails with GCC 14.
  rapidjson: {git: "https://github.com/Tencent/rapidjson", commit: "24b5e7a8b27f42fa16b96fc70aade9106cf7102f"}
system-packages:
  apt: [libssl-dev, zlib1g-dev]
  dnf: [openssl-devel, zlib-ng-compat-devel]
  disable-repos: [extras]
env:
  CMAKE_POLICY_VERSION_MINIMUM: "3.5"            # the c-ares in gRPC 1.54.3 predates CMake 4's floor
  CXXFLAGS: -DABSL_USE_UNSCALED_CYCLECLOCK=0     # abseil would execute rdcycle
  LDFLAGS: -Wl,-Ttext-segment=0x200000           # the program is non-PIE, and repair adds a segment below it
  OUT: /tmp/build
  TP: $OUT/cc_clients/src/cc-clients-build/_deps/repo-third-party-build
  PA: $OUT/perf_analyzer/src/perf-analyzer-build/_deps
  GRPC: $TP/grpc-repo/src/grpc
build:
  kind: py3-none
  network: true
  before-all: |
    grep -E "^__version__ *= *[\"']$VERSION[\"']" src/perf_analyzer/__init__.py
    cmake -S "$RESOURCES_DIR/rapidjson" -B /tmp/rapidjson -DRAPIDJSON_BUILD_{DOC,EXAMPLES,TESTS}=OFF
    cmake --install /tmp/rapidjson

    # The root project hands its tags to the client, but for this one. The client would take `main`.
    sed -i 's/-DTRITON_CORE_REPO_TAG:STRING=/-DTRITON_THIRD_PARTY_REPO_TAG:STRING=${TRITON_THIRD_PARTY_REPO_TAG} &/' CMakeLists.txt
    git update-index --assume-unchanged CMakeLists.txt  # the program reports its commit
    cmake -S . -B "$OUT" -DTRITON_ENABLE_GPU=OFF -DTRITON_{CLIENT,COMMON,CORE,THIRD_PARTY}_REPO_TAG="$BRANCH"
    # gRPC is fetched early in a build of many hours. The flags and licence paths here hold for one release.
    set -m
    cmake --build "$OUT" --parallel "$JOBS" &
    while ! grep -qs '^set(PACKAGE_VERSION' "$GRPC/CMakeLists.txt" && kill -0 $! 2>/dev/null; do sleep 1; done
    if ! grep -qE '^set\(PACKAGE_VERSION +"1\.54\.3"' "$GRPC/CMakeLists.txt"; then
      kill -- -$! || wait $!
      echo "error: the gRPC that was fetched is not 1.54.3"
      exit 1
    fi
    wait $!

    install -D -m 0755 /usr/local/bin/perf_analyzer src/perf_analyzer/bin/perf_analyzer
    license=/usr/share/common-licenses/Apache-2.0
    if command -v rpm; then license=$(rpm -qL openssl-libs | grep LICENSE | sed -n 1p); fi
    cp "$license" "$OUT/LICENSE.openssl"
    cd "$(mktemp -d)"
    # "invalid json" expects RapidJSON 1.1.0's error code; the other two depend on wall-clock time.
    /usr/local/bin/perf_analyzer_unit_tests \
      --subcase-exclude="invalid json,serial_sequences" --test-case-exclude=concurrency_sequence
licenses:
  files:
    LICENSE.triton-client: $OUT/cc_clients/src/cc-clients/LICENSE
    LICENSE.triton-common: $PA/repo-common-src/LICENSE
    LICENSE.grpc: $GRPC/LICENSE
    LICENSE.abseil-cpp: $GRPC/third_party/abseil-cpp/LICENSE
    LICENSE.protobuf: $GRPC/third_party/protobuf/LICENSE
    LICENSE.re2: $GRPC/third_party/re2/LICENSE
    LICENSE.c-ares: $GRPC/third_party/cares/cares/LICENSE.md
    LICENSE.curl: $TP/curl/src/curl/COPYING
    LICENSE.libb64: $PA/libb64-src/LICENSE.md
    LICENSE.rapidjson: $RESOURCES_DIR/rapidjson/license.txt
    LICENSE.openssl: $OUT/LICENSE.openssl
audit:
  allow:
    library-data:
      libcrypto: where the system keeps its certificates elsewhere, SSL_CERT_FILE can name them
test:
  run: |
    reported=$(perf_analyzer --version 2>&1)
    [[ $reported == *"(commit ${COMMIT:0:7}"* ]]
    cd "$VIRTUAL_ENV"/lib/python*/site-packages/perf_analyzer-*.dist-info/licenses
    ls LICENSE LICENSE.{triton-client,triton-common,grpc,abseil-cpp,protobuf,re2,c-ares,curl,libb64,rapidjson,openssl}
limits: {timeout: 12h}
