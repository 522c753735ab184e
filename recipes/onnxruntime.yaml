name: onnxruntime
license: MIT
source: {debian: onnxruntime}
versions:
  "1.21.0": {sha256: "32df1f82bd6b07b18372c0f387133214905cbde7a586b3ad83f0ed0075f80273"}
libraries: [onnx==1.17.0]
notes: It lacks the sample models of onnxruntime.datasets.
image: debian  # Debian's patches take every dependency from its packages
system-packages:
  apt:
    - libabsl-dev
    - libboost-dev
    - libdlpack-dev
    - libeigen3-dev
    - libflatbuffers-dev
    - libhowardhinnant-date-dev
    - libmsgsl-dev
    - libre2-dev
    - libsafeint-dev
    - nlohmann-json3-dev
    - pybind11-dev
build:
  driver: script
  requires: [numpy, packaging, setuptools, wheel]
  run: |
    cmake -S cmake -B /tmp/build -G Ninja --compile-no-warning-as-error -DCMAKE_BUILD_TYPE=Release \
      -DPython_EXECUTABLE="$(command -v python)" \
      -DABSEIL_LIBS="absl::flat_hash_map;absl::flat_hash_set;absl::node_hash_map;absl::node_hash_set;absl::synchronization" \
      -Donnxruntime_{BUILD_SHARED_LIB,ENABLE_LTO,ENABLE_PYTHON,USE_AZURE}=ON -Donnxruntime_BUILD_UNIT_TESTS=OFF
    cmake --build /tmp/build --parallel "$JOBS"
    cd /tmp/build
    python "$SRC_DIR/setup.py" bdist_wheel --dist-dir "$WHEEL_DIR"
audit:
  allow:
    upstream-data: {"*/datasets/*.onnx": Debian's source leaves out the three sample models}
test:
  requires: [onnx, pytest]
  sources: [onnxruntime/test/python]
  run: |
    python - <<'END'
    import numpy, onnx.parser, onnxruntime

    def run(signature, body, **inputs):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> test {signature} {{ {body} }}')
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

    random = numpy.random.default_rng(0)
    a, b = random.random((2, 70, 70), "float32")
    (y,) = run("(float[N, N] a, float[N, N] b) => (float[N, N] y)", "y = MatMul(a, b)", a=a, b=b)
    assert numpy.allclose(y, a @ b)
    a, b = random.integers(0, 256, (70, 70), "uint8"), random.integers(-64, 64, (70, 70), "int8")
    (y,) = run("(uint8[N, N] a, int8[N, N] b) => (int32[N, N] y)", "y = MatMulInteger(a, b)", a=a, b=b)
    assert (y == a.astype("int32") @ b).all()
    for name, kind in (("float16", "e"), ("float", "f"), ("double", "d")):
        signature = f"({name}[A] a, {name}[B] b) => ({name}[N] low, {name}[N] high)"
        for a, b in (([1, "nan", 3], ["nan", 2, 4]), ([2], [1, "nan", 3]), ([1, 2], ["nan"])):
            a, b = numpy.array(a, kind), numpy.array(b, kind)
            found = run(signature, "low = Min(a, b) high = Max(a, b)", a=a, b=b)
            numpy.testing.assert_equal(found, [numpy.minimum(a, b), numpy.maximum(a, b)])
    END
    # Most others read models that Debian's source leaves out.
    cd onnxruntime/test/python
    pytest -q onnxruntime_test_scatternd.py quantization/test_quantizeblockwise_4bits.py
    pytest -q onnxruntime_test_python.py -k "adater or dlpack or issue9799 or sparse_tensor"
limits: {timeout: 12h}
