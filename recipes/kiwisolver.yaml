name: kiwisolver
license: BSD-3-Clause
versions:
  "1.5.1": {sha256: "f1303ef2eec81262a4b708c3e858afe58d7c75ad91c1c05266eda7673369859a"}
test:
  suite: true
  imports: [kiwisolver._cext]
  run: |
    python - <<'END'
    from kiwisolver import Solver, Variable
    x, solver = Variable(), Solver()
    solver.addConstraint(2 * x == 7)
    solver.updateVariables()
    assert x.value() == 3.5
    END
