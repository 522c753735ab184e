name: xgboost
license: Apache-2.0
versions:
  "3.5.0": {sha256: "fe9fc8385e1857db2aa06c80f5f572295cabed4bf4f8d3ed2bb7b04cc3731926"}
notes: It has no CUDA.
build: {kind: py3-none}
test:
  requires: [hypothesis, pytest, scikit-learn]
  # The sdist has no test files, but the package holds the bodies of many of upstream's tests.
  run: |
    python - <<'END'
    import numpy, xgboost
    from xgboost.testing import monotone_constraints, predict
    assert xgboost.build_info()["USE_OPENMP"]
    rows = numpy.random.default_rng(0).random((2000, 3))
    truth = 3 * rows[:, 0] - rows[:, 1] ** 2
    for method in ("hist", "approx", "exact"):
        model = xgboost.train({"tree_method": method, "nthread": 2}, xgboost.DMatrix(rows[:1500], truth[:1500]), 40)
        assert numpy.abs(model.inplace_predict(rows[1500:]) - truth[1500:]).mean() < 0.05, method
    again = xgboost.Booster(model_file=model.save_raw())
    assert (again.inplace_predict(rows) == model.inplace_predict(rows)).all()
    predict.run_predict_leaf("cpu", xgboost.DMatrix)
    monotone_constraints.run_parent_gain("cpu", "one_output_per_tree")
    END
