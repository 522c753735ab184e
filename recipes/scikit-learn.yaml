name: scikit-learn
license: BSD-3-Clause
versions:
  "1.10.0": {sha256: "e69db5781da26e02a7b626538ca35738036431239ca29b45ce7c37a9bdc2c219"}
test:
  suite: true
  run: |
    python - <<'END'
    from sklearn import cluster, datasets, ensemble, linear_model, metrics, svm
    from sklearn.utils._openmp_helpers import _openmp_parallelism_enabled
    assert _openmp_parallelism_enabled()
    flowers, kinds = datasets.load_iris(return_X_y=True)
    boosted = ensemble.HistGradientBoostingClassifier(max_iter=10)
    for model in (linear_model.LogisticRegression(max_iter=500), svm.SVC(), boosted):
        assert model.fit(flowers, kinds).score(flowers, kinds) > 0.9, model
    found = cluster.KMeans(3, n_init=3, random_state=0).fit_predict(flowers)
    assert metrics.adjusted_rand_score(kinds, found) > 0.7
    END
