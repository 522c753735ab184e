name: numpy
license: BSD-3-Clause AND 0BSD AND MIT AND Zlib AND CC0-1.0
versions:
  "2.5.5": {sha256: "5cddc243c75114ba845f01b1f87aca1572dbf7b6c2d88636ed3e1d2bccd7f1bf"}
  "2.6.0": {sha256: "6fcc9ec1756182441386a98badcdda90f3f4146b80732bbb8dd0f46e2e5ac42f"}
system-packages: {apt: [libopenblas-dev], dnf: [openblas-devel]}
build:
  config-settings:
    setup-args: [-Dallow-noblas=false]
test:
  suite: true
  imports: [numpy]
  run: |
    python - <<'END'
    import numpy
    assert "openblas" in numpy.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    matrix = numpy.random.default_rng(0).random((60, 60))
    assert numpy.allclose(matrix @ numpy.linalg.inv(matrix), numpy.eye(60))
    assert numpy.isclose(numpy.linalg.eigh(matrix + matrix.T)[0].sum(), 2 * matrix.trace())
    END
limits: {timeout: 12h}
