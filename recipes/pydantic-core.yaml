name: pydantic_core
license: MIT
versions:
  "2.50.5": {sha256: "1e740886083ff95530d694e6a3f09ed914bcf92a496d16acd307c6c3484fc36d"}
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    from pydantic_core import SchemaSerializer, SchemaValidator, core_schema
    schema = core_schema.list_schema(core_schema.int_schema(gt=0))
    assert SchemaValidator(schema).validate_json('[1, "2"]') == [1, 2]
    assert not SchemaValidator(schema).isinstance_python([0])
    assert SchemaSerializer(schema).to_json([1, 2]) == b"[1,2]"
    END
