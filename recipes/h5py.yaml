name: h5py
license: BSD-3-Clause
versions:
  "3.16.0": {sha256: "a0dbaad796840ccaa67a4c144a0d0c8080073c34c76d5a6941d6818678ef2738"}
libraries: [hdf5]
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import h5py, numpy
    values = numpy.arange(1000.0).reshape(10, 100)
    with h5py.File("data.h5", "w") as file:
        for method in ("gzip", "lzf", "szip"):
            file.create_dataset(method, data=values, compression=method).attrs["unit"] = "µm"
    with h5py.File("data.h5") as file:
        assert len(file) == 3
        assert all((each[2:5] == values[2:5]).all() and each.attrs["unit"] == "µm" for each in file.values())
    END
