name: duckdb
license: MIT
versions:
  "2.0.1": {sha256: "5b3f493140e35b75298ee0fc606d98e3065e8601e64fe81b09326de7a6fd68e0"}
system-packages: {apt: [clang, lld], dnf: [clang, lld]}
env: {CC: clang, CXX: clang++}
build:
  kind: abi3
  config-settings: {cmake.define.DUCKDB_PY_LTO: thin}  # as upstream's wheel
test:
  requires: [tpchgen-cli==1.0.0]  # makes the tables, since duckdb's wheels leave their own generator out
  sources: [external/duckdb/extension/tpch/dbgen/queries, external/duckdb/extension/tpch/dbgen/answers/sf0.01]
  # Of upstream's suite, the sdist has only the TPC queries with their answers.
  run: |
    tpchgen-cli --scale-factor 0.01 --format parquet --output-dir tables
    python - <<'END'
    import duckdb, math, pathlib

    def same(got, expected):
        return math.isclose(got, expected) if isinstance(got, float) else got == expected

    with duckdb.connect("tpch.db") as database:
        for table in pathlib.Path("tables").iterdir():
            database.sql(f"create table {table.stem} as from '{table}'")
    database = duckdb.connect("tpch.db", config={"threads": 4})
    tpch = "external/duckdb/extension/tpch/dbgen"
    for number in range(1, 23):
        result = database.sql(pathlib.Path(f"{tpch}/queries/q{number:02}.sql").read_text())
        answer = database.read_csv(f"{tpch}/answers/sf0.01/q{number:02}.csv", sep="|", dtype=[*map(str, result.types)])
        for got, expected in zip(result.fetchall(), answer.fetchall(), strict=True):
            assert all(map(same, got, expected)), (number, got, expected)

    def value(query):
        return database.sql(query).fetchall()[0][0]

    assert value("pragma platform") == "linux_riscv64"
    assert value("""select ('{"a": [1, -2]}'::json->>'$.a[1]')::tinyint""") == -2
    assert value("select hour(timestamptz '2024-07-01 12:00Z' at time zone 'Europe/Berlin')") == 14
    assert value("select 'ä' < 'b' collate de")
    for codec in ("snappy", "gzip", "zstd", "brotli", "lz4"):
        database.sql(f"copy orders to 'orders.parquet' (compression {codec})")
        assert value("select count(*) from (from orders intersect from 'orders.parquet')") == 15_000
    END
limits: {timeout: 12h}
