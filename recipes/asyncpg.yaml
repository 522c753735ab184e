name: asyncpg
license: Apache-2.0
versions:
  "0.32.0": {sha256: "45e64e56714d888330b884aad1dfb363d0bf43fb343e3d1a8968525f3bade478"}
test:
  # Its suite starts PostgreSQL, which does not run as root.
  run: |
    python - <<'END'
    import asyncio, uuid, asyncpg
    from asyncpg.pgproto import pgproto
    from asyncpg.protocol import protocol
    made = uuid.uuid4()
    assert pgproto.UUID(str(made)).bytes == made.bytes
    assert protocol._create_record({"a": 0, "b": 1}, (1, "x"))["b"] == "x"
    END
