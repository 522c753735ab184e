name: lightgbm
license: MIT
versions:
  "4.7.0": {sha256: "f8e20f682c9aabd000bcf4a7ed8aa6f473c1adfecccae34ec24e823d156f4af0"}
build: {kind: py3-none}
repair:
  exclude: [libgomp.so*]  # upstream's wheel takes it from the system
test:
  system-packages: {apt: [libgomp1], dnf: [libgomp]}
  # The sdist has no tests.
  run: |
    python - <<'END'
    import lightgbm, numpy, scipy.sparse
    rows = numpy.random.default_rng(0).random((2000, 4))
    rows[:, 3] = numpy.floor(rows[:, 3] * 5)
    truth = 3 * rows[:, 0] - rows[:, 1] ** 2 + (rows[:, 3] == 2)
    usual = {"verbose": -1, "num_threads": 2}
    for more in ({}, {"linear_tree": True}, {"use_quantized_grad": True}, {"data_sample_strategy": "goss"}):
        data = lightgbm.Dataset(rows[:1500], truth[:1500], categorical_feature=[3])
        model = lightgbm.train(usual | more, data, 80)
        assert numpy.abs(model.predict(rows[1500:]) - truth[1500:]).mean() < 0.05, more
    again = lightgbm.Booster(model_str=model.model_to_string())
    assert (again.predict(scipy.sparse.csr_matrix(rows)) == model.predict(rows)).all()
    assert numpy.allclose(model.predict(rows[:9], pred_contrib=True).sum(axis=1), model.predict(rows[:9]))
    classifier = lightgbm.train(usual | {"objective": "binary"}, lightgbm.Dataset(rows[:1500], truth[:1500] > 1.4), 40)
    assert ((classifier.predict(rows[1500:]) > 0.5) == (truth[1500:] > 1.4)).mean() > 0.95
    END
