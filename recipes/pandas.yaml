name: pandas
license: BSD-3-Clause
versions:
  "3.1.2": {sha256: "66c6613dbc2b5e47c1e716d8b74e78849e19ec8ef61b60d4752e725bf61e758b"}
build:
  config-settings:
    compile-args: "-v"  # as in the project's [tool.cibuildwheel]
test:
  suite: true
  requires: [tzdata]  # conftest.py names zones such as US/Pacific, which Debian has only in tzdata-legacy
  run: |
    python - <<'END'
    import io, pandas
    table = pandas.read_csv(io.StringIO("day,key,n\n2024-02-28,a,1\n2024-02-29,b,\n2024-03-01,a,3\n"), parse_dates=["day"])
    assert table.groupby("key").n.sum().to_dict() == {"a": 4, "b": 0}
    assert table.day.diff().max() == pandas.Timedelta(days=1)
    assert table.n.rolling(3, min_periods=1).mean().tolist() == [1, 1, 2]
    assert pandas.read_json(io.StringIO(table.to_json())).n.isna().tolist() == [False, True, False]
    END
