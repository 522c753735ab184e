name: numba
license: BSD-2-Clause
versions:
  "0.68.1": {sha256: "9de461812470173a14eeb7e0bbd27c897dffe835402a33861166842fc5f6ea57"}
system-packages: {apt: [libtbb-dev], dnf: [tbb-devel]}
env: {TBBROOT: /usr}
build:
  requires: [numpy<2.6]  # setup.py imports it, and there is no pyproject.toml to say so
repair:
  exclude: [libgomp.so*, libtbb.so*]  # as upstream: a process must not have two copies of either
test:
  system-packages: {apt: [libgomp1, libtbb12], dnf: [libgomp, tbb]}
  # The whole suite would take days under emulation. These parts meet the CPU and its calling convention.
  run: |
    python - <<'END'
    import ctypes, numba, numpy

    @numba.njit(parallel=True)
    def total(values):
        result = 0.0
        for index in numba.prange(len(values)):
            result += numpy.sin(values[index]) ** 2
        return result

    values = numpy.linspace(0, 9, 1000)
    assert numpy.isclose(total(values), (numpy.sin(values) ** 2).sum())
    assert numba.threading_layer() == "tbb"

    # labs reads the whole register, and so shows how a narrow argument was extended.
    labs = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_int8)(("labs", ctypes.CDLL(None)))
    assert numba.njit(lambda array: labs(array[0]))(numpy.array([-2], "int8")) == 2
    narrowed = numba.cfunc("int8(int64)")(lambda whole: numpy.int8(whole))
    assert ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(narrowed.address)(0x1FE) == -2
    END
    python -m unittest numba.tests.test_{casting,cfunc.TestCFunc,ctypes,intwidth,multi3,nan,recursion}
