name: yajl
license: ISC
source: {debian: yajl}
versions:
  "2.1.0": {sha256: "3fb73364a5a30efe615046d07e6db9d09fd2b41c763c5f7d3bfb121cd5c5ac5a"}
build:
  run: |
    # CMake 4 cannot configure its two programs, which no wheel needs.
    sed -i -E '/ADD_SUBDIRECTORY\((reformatter|verify)\)/d' CMakeLists.txt
    cmake -S . -B "$BUILD_DIR" -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_POLICY_VERSION_MINIMUM=3.5
    cmake --build "$BUILD_DIR" --target install
