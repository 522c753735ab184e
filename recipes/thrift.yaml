name: thrift
license: Apache-2.0
versions:
  "0.25.0": {sha256: "e85615ae9245f5622a5e36a9d2d867e1e7b17a8ca467b257dece5dc1642ccd73"}
test:
  suite: true
  run: |
    python - <<'END'
    from thrift.protocol import TBase, TBinaryProtocol, TCompactProtocol
    from thrift.Thrift import TType
    from thrift.TSerialization import deserialize, serialize
    class Board(TBase.TBase):
        __slots__ = ("name", "memory")
        thrift_spec = (None, (1, TType.STRING, "name", "UTF8", None), (2, TType.I64, "memory", None, None))
        def __init__(self, name=None, memory=None):
            self.name, self.memory = name, memory
    for kind in (TBinaryProtocol.TBinaryProtocolAcceleratedFactory, TCompactProtocol.TCompactProtocolAcceleratedFactory):
        native = kind(fallback=False)
        assert deserialize(Board(), serialize(Board("µ", 2**33), native), native) == Board("µ", 2**33)
    END
