name: arrow
license: Apache-2.0
source: {debian: apache-arrow, subdir: cpp}
versions:
  "25.0.0": {sha256: "12afc2dc8137bdd4a68876cec939f664c9d55cfc7b75f55b45163ebb4e344d81"}
libraries: [mimalloc]
system-packages:
  apt:
    - libboost-dev
    - libbrotli-dev
    - libbz2-dev
    - libgrpc++-dev
    - liblz4-dev
    - libprotobuf-dev
    - libprotoc-dev
    - libre2-dev
    - libsnappy-dev
    - libssl-dev
    - libthrift-dev
    - libutf8proc-dev
    - libxsimd-dev
    - libzstd-dev
    - protobuf-compiler-grpc
    - rapidjson-dev
    - zlib1g-dev
build:
  # As for upstream's wheel, less the features whose sources Debian lacks. pyarrow's recipe names those.
  options:
    - -DARROW_DEPENDENCY_SOURCE=SYSTEM
    - -DARROW_BUILD_STATIC=OFF
    - -DARROW_RPATH_ORIGIN=ON
    - -DARROW_USE_CCACHE=OFF  # the compilers on PATH have it already
    - -DCMAKE_UNITY_BUILD=ON
    - -DARROW_ACERO=ON
    - -DARROW_COMPUTE=ON
    - -DARROW_CSV=ON
    - -DARROW_DATASET=ON
    - -DARROW_FILESYSTEM=ON
    - -DARROW_FLIGHT=ON
    - -DARROW_HDFS=ON
    - -DARROW_JSON=ON
    - -DARROW_MIMALLOC=ON
    - -DARROW_PARQUET=ON
    - -DARROW_TENSORFLOW=ON
    - -DPARQUET_REQUIRE_ENCRYPTION=ON
    - -DARROW_WITH_BROTLI=ON
    - -DARROW_WITH_BZ2=ON
    - -DARROW_WITH_LZ4=ON
    - -DARROW_WITH_SNAPPY=ON
    - -DARROW_WITH_ZLIB=ON
    - -DARROW_WITH_ZSTD=ON
