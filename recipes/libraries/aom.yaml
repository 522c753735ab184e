name: aom
license: BSD-2-Clause
source: {debian: aom}
versions:
  "3.12.1": {sha256: "40c929a41b2a59c24319a699c358351422829b3ae646de31b18cbabed0191962"}
license-files: [PATENTS]
build:
  options:
    - -DBUILD_SHARED_LIBS=OFF
    - -DAOM_TARGET_CPU=generic  # its RISC-V code is for the vector extension
    - -DCONFIG_AV1_DECODER=0  # dav1d decodes faster
    - -DCONFIG_LIBYUV=0
    - -DCONFIG_WEBM_IO=0
    - -DENABLE_DOCS=OFF
    - -DENABLE_EXAMPLES=OFF
    - -DENABLE_TESTS=OFF
    - -DENABLE_TOOLS=OFF
