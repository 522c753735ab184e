name: opencv-python-headless
license: Apache-2.0
versions:
  "5.1.0.95": {sha256: "9002add14b121b9a0d64dcaff48e5cac69a7987efcf2847f7db075c2d3b9633b"}
libraries: [ffmpeg, libavif]
system-packages:
  apt: [liblapacke-dev, libopenblas-dev, libpng-dev]
  dnf: [libpng-devel, openblas-devel]
env:
  # As in upstream's wheel, which has its own copies of these, and no second font.
  CMAKE_ARGS: -DBUILD_JPEG=ON -DBUILD_OPENJPEG=ON -DBUILD_TIFF=ON -DBUILD_WEBP=ON -DWITH_UNIFONT=OFF
build:
  kind: abi3
  overrides: [numpy>=2]  # it pins an old NumPy for each Python, and each would have to be compiled
  config-settings: {--build-option: --py-limited-api=cp37}
test:
  imports: [cv2]  # the extension cannot be imported as cv2.cv2, in upstream's wheel either
  sources:
    - opencv/modules/calib/misc/python/test
    - opencv/modules/geometry/misc/python/test
    - opencv/modules/imgproc/misc/python/test
    - opencv/modules/python/test
    - opencv/samples/data
  run: |
    python - <<'END'
    import cv2, numpy
    picture = numpy.zeros((96, 128, 3), "uint8")
    cv2.circle(picture, (64, 48), 30, (0, 0, 255), cv2.FILLED)
    for kind in ("avif", "gif", "jp2", "jpg", "png", "tiff", "webp"):
        assert cv2.imwrite(f"disc.{kind}", picture), kind
        assert cv2.PSNR(cv2.imread(f"disc.{kind}"), picture) > 25, kind
    for codec, file in (("mp4v", "disc.mp4"), ("VP90", "disc.webm"), ("FFV1", "disc.mkv")):
        writer = cv2.VideoWriter(file, cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 10, (128, 96))
        for _ in range(3):
            writer.write(picture)
        writer.release()
        found, frame = cv2.VideoCapture(file, cv2.CAP_FFMPEG).read()
        assert found and cv2.PSNR(frame, picture) > 25, codec
    code = cv2.QRCodeEncoder.create().encode("riscv64")
    code = cv2.resize(code, None, fx=8, fy=8, interpolation=cv2.INTER_NEAREST)
    assert cv2.QRCodeDetector().detectAndDecode(code)[0] == "riscv64"

    def field(number, *parts):  # of protobuf, for a body under 128 bytes
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body

    def floats(name):
        return field(1, name) + field(2, field(1, b"\x08\x01"))

    product = field(1, b"a") + field(1, b"b") + field(2, b"c") + field(4, b"MatMul")
    graph = field(1, product) + field(11, floats(b"a")) + field(11, floats(b"b")) + field(12, floats(b"c"))
    model = b"\x08\x08" + field(8, b"\x10\x0d") + field(7, graph)  # ONNX 8, with operator set 13
    net = cv2.dnn.readNetFromONNX(numpy.frombuffer(model, "uint8"))
    a, b = numpy.random.default_rng(0).random((2, 70, 70), "float32")
    net.setInput(a, "a")
    net.setInput(b, "b")
    assert numpy.allclose(net.forward(), a @ b)
    END
    # These read files of the opencv_extra repository, which the sdist lacks.
    rm opencv/modules/python/test/test_{ccm,chromatic_aberration,copytomask,eccms,grabcut,imread}.py
    rm opencv/modules/python/test/test_{mser,pathlike,tokenizer,umat,watershed}.py
    ls -d opencv/modules/*/misc/python/test > opencv_python_tests.cfg
    OPENCV_SAMPLES_DATA_PATH=opencv/samples/data python opencv/modules/python/test/test.py --repo opencv
limits: {timeout: 12h}
