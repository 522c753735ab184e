name: onnx
license: Apache-2.0
versions:
  "1.24.0": {sha256: "71c1e22aaca5228f64475bdc6b0ae95b71156967fcc0a0792df23ec186d46350"}
resources:
  nanobind:  # the release that CMake would clone
    sdist: nanobind
    version: "2.15.0"
    sha256: "3eace37a3b8cdadd531fcc6145263985b29821467161d34ff722b0644cf445b5"
    replaces: nanobind
system-packages:
  apt: [libprotobuf-dev, protobuf-compiler]
  dnf: [protobuf-devel, protobuf-compiler]
env:
  CMAKE_ARGS: -DONNX_USE_PROTOBUF_SHARED_LIBS=ON  # the system's static libprotobuf cannot go into a module
build: {kind: abi3}
test:
  requires: [pytest]
  sources: [tests/python]
  # Collecting the whole suite takes minutes under emulation. These parts test the C++ code.
  run: |
    python - <<'END'
    import numpy, onnx, onnx.parser, onnx.reference, onnx.version_converter
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        layer (float[2, 3] x, float[3, 4] w) => (float[?, ?] y) {
            product = MatMul(x, w)
            y = Relu(product)
        }""")
    onnx.checker.check_model(model, full_check=True)
    (product,) = onnx.shape_inference.infer_shapes(model).graph.value_info
    assert [each.dim_value for each in product.type.tensor_type.shape.dim] == [2, 4]
    onnx.save(onnx.version_converter.convert_version(model, 18), "layer.onnx")
    x, w = numpy.ones((2, 3), "f"), numpy.arange(-6, 6, dtype="f").reshape(3, 4)
    (y,) = onnx.reference.ReferenceEvaluator(onnx.load("layer.onnx")).run(None, {"x": x, "w": w})
    assert (y == numpy.maximum(x @ w, 0)).all()
    END
    pytest -q tests/python/{checker,data_propagation,inliner,parser,printer,version_converter}_test.py
