name: contourpy
license: BSD-3-Clause
versions:
  "1.4.0": {sha256: "20156f5a1ac4f8ce02656e39a61e82164a3d359796dc8026f75b062783d500e1"}
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import contourpy, numpy
    x, y = numpy.meshgrid(*[numpy.linspace(-2, 2, 81)] * 2)
    for name in ("mpl2005", "mpl2014", "serial", "threaded"):
        generator = contourpy.contour_generator(x, y, numpy.hypot(x, y), name=name, line_type="SeparateCode")
        (circle,), _ = generator.lines(1.01)
        assert numpy.allclose(numpy.hypot(*circle.T), 1.01, atol=0.001), name
    END
