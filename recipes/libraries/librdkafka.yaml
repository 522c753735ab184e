name: librdkafka
license: BSD-2-Clause
source: {debian: librdkafka}
versions:
  "2.14.2": {sha256: "4d53568c13717b167d12c7b2a0fe12aeb5d6bfe02de53df5b68f86d870a81b33"}
libraries: [curl]
system-packages: {apt: [libzstd-dev], dnf: [libzstd-devel]}
build:
  run: |
    # One of Debian's patches expects files that its packaging generates. Upstream ships them.
    patch -R -p1 <debian/patches/Use-nanopb-generated-header-paths-for-opentelemetry.patch
    cmake -S . -B "$BUILD_DIR" -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib \
      -DCMAKE_BUILD_TYPE=Release -DRDKAFKA_BUILD_EXAMPLES=OFF -DRDKAFKA_BUILD_TESTS=OFF -DENABLE_LZ4_EXT=OFF
    cmake --build "$BUILD_DIR" --target install
