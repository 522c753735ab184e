name: ruamel.yaml.clib
license: MIT
versions:
  "0.2.15": {sha256: "46e4cc8c43ef6a94885f72512094e482114a8a706d3c555a34ed4b0d20200600"}
test:
  requires: [ruamel.yaml<0.18.17]  # later ones use another extension
  run: |
    python - <<'END'
    import _ruamel_yaml, ruamel.yaml
    yaml = ruamel.yaml.YAML(typ="safe")
    assert yaml.Parser is _ruamel_yaml.CParser
    assert yaml.load("a: &x [1, µ]\nb: *x") == {"a": [1, "µ"], "b": [1, "µ"]}
    END
