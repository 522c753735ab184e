name: ml_dtypes
license: Apache-2.0
versions:
  "0.7.0": {sha256: "67fd890fb09d1e068cfe1b4dc8e204430ae7632102b4a4f854b093b6f02b3950"}
test:
  suite: true
  run: |
    python - <<'END'
    import ml_dtypes, numpy
    values = numpy.array([1, 3.14159, 448, -0.3])
    assert values.astype(ml_dtypes.bfloat16).astype(float).tolist() == [1, 3.140625, 448, -0.30078125]
    assert values.astype(ml_dtypes.float8_e4m3fn).astype(float).tolist() == [1, 3.25, 448, -0.3125]
    assert numpy.isnan(numpy.float32("nan").astype(ml_dtypes.bfloat16))
    END
