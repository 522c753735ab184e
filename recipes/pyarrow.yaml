name: pyarrow
license: Apache-2.0
versions:
  "25.0.0": {sha256: "d2d697008b5ec06d75952ef260c2e9a8a0f6ccfce24266c04c9c8ade927cb3b4"}
libraries: ["arrow=={version}"]
notes: It has no S3, GCS, Azure, ORC, Substrait or OpenTelemetry.
image: debian  # Rocky Linux has no gRPC, Thrift, RE2 or xsimd
env:
  PYARROW_BUNDLE_ARROW_CPP: "ON"  # beside the modules, where get_library_dirs() says that they are
audit:
  allow:
    upstream-module:
      "*_s3fs*": Debian has no source of the AWS SDK for C++
      "*_gcsfs*": Debian has no source of google-cloud-cpp
      "*_azurefs*": Debian has no source of the Azure SDK for C++
      "*_orc*": Debian has no source of Apache ORC
      "*substrait*": Debian has no source of Substrait's protocol
    upstream-data:
      "*/arrow/adapters/orc/*": the headers of ORC, which is left out
      "*/arrow/engine/*": the headers of Substrait, which is left out
      "*/arrow/telemetry/*": Debian has no source of OpenTelemetry for C++
    library-data:
      libcrypto*: Parquet and Flight use only its built-in provider, as with upstream's static copy
      libgrpc*: it takes the certificates of the user's system, as upstream's static copy does
test:
  suite: true
  suite-timeout: 3m
  run: |
    python - <<'END'
    import pyarrow, pyarrow.compute, pyarrow.csv, pyarrow.dataset, pyarrow.flight, pyarrow.parquet
    assert pyarrow.default_memory_pool().backend_name == "mimalloc"
    table = pyarrow.table({"n": range(10_000), "word": ["ä", "b"] * 5_000})
    for codec in ("snappy", "gzip", "brotli", "zstd", "lz4"):
        pyarrow.parquet.write_table(table, f"{codec}.parquet", compression=codec)
        assert pyarrow.parquet.read_table(f"{codec}.parquet") == table
    small = pyarrow.dataset.dataset("zstd.parquet").to_table(filter=pyarrow.compute.field("n") < 4)
    assert small.group_by("word").aggregate([("n", "sum")]).sort_by("word")["n_sum"].to_pylist() == [4, 2]
    assert pyarrow.compute.utf8_upper(small["word"])[0].as_py() == "Ä"
    pyarrow.csv.write_csv(table, "table.csv")
    assert pyarrow.csv.read_csv("table.csv") == table

    class Server(pyarrow.flight.FlightServerBase):
        def do_get(self, context, ticket):
            return pyarrow.flight.RecordBatchStream(table)

    with Server("grpc://127.0.0.1:0") as server, pyarrow.flight.connect(("127.0.0.1", server.port)) as client:
        assert client.do_get(pyarrow.flight.Ticket(b"")).read_all() == table
    END
limits: {timeout: 12h}
