name: scipy
license: BSD-3-Clause
versions:
  "1.18.1": {sha256: "52c4b7422442aba924d03ad4019852b08a92e64ea187b933135687bfe2747307"}
system-packages:
  apt:
    - gfortran  # upstream's wheel bundles libgfortran
    - libopenblas-dev  # upstream's wheel bundles libscipy_openblas
  dnf:
    - gcc-gfortran  # upstream's wheel bundles libgfortran
    - openblas-devel  # upstream's wheel bundles libscipy_openblas
build:
  # SciPy finds OpenBLAS only through pkg-config, and Rocky's package may have no file for that.
  before-all: |
    pkg-config --exists openblas && exit
    mkdir -p "$PREFIX/lib/pkgconfig"
    cat >"$PREFIX/lib/pkgconfig/openblas.pc" <<END
    Name: OpenBLAS
    Description: The image's BLAS and LAPACK
    Version: $(rpm -q --queryformat '%{VERSION}' openblas-devel)
    Cflags: -I/usr/include/openblas
    Libs: -lopenblas
    END
test:
  suite: true
  run: |
    python - <<'END'
    import numpy
    from scipy import fft, integrate, interpolate, linalg, optimize, sparse, spatial, special, stats
    from numpy.testing import assert_allclose as close
    matrix = numpy.random.default_rng(0).random((40, 40))
    close(matrix @ linalg.solve(matrix, numpy.ones(40)), 1)
    close(fft.idct(fft.dct(matrix)), matrix)
    close(integrate.quad(numpy.sin, 0, numpy.pi)[0], 2)
    close(integrate.odeint(lambda y, t: y, 1, [0, 1])[1], numpy.e, rtol=1e-5)
    close(interpolate.splev(2.5, interpolate.splrep(range(6), numpy.arange(6) ** 2)), 6.25)
    close(optimize.minimize(optimize.rosen, [0, 0], method="L-BFGS-B").x, 1, rtol=1e-3)
    close(optimize.linprog([-1, -2], A_ub=[[1, 1]], b_ub=[4]).fun, -8)
    close(sparse.linalg.eigsh(sparse.diags_array(numpy.arange(20.0)), k=1)[0], 19)
    close(spatial.ConvexHull([[0, 0], [2, 0], [0, 2], [0.5, 0.5]]).volume, 2)
    close([special.gamma(5), stats.norm.ppf(0.975)], [24, 1.959964])
    END
