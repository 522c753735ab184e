name: onnx
license: Apache-2.0
source: {debian: onnx}
versions:
  "1.17.0": {sha256: "8d5e983c36037003615e5a02d36b18fc286541bf52de1a78f6cf9f32005a820e"}
system-packages:
  apt: [libprotobuf-dev, protobuf-compiler]
  dnf: [protobuf-lite-devel, protobuf-compiler]
build:
  system: cmake
  options:
    - -DBUILD_SHARED_LIBS=OFF
    - -DONNX_DISABLE_STATIC_REGISTRATION=ON  # onnxruntime registers the operators, and would complain of each
    - -DONNX_USE_LITE_PROTO=ON  # the full protobuf aborts when the onnx wheel declares the same messages
    - -DONNX_USE_PROTOBUF_SHARED_LIBS=ON
