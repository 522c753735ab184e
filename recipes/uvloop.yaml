name: uvloop
license: MIT
versions:
  "0.24.0": {sha256: "5249873ab53a31c2593c5edcfe0cbb334c733b3f15740e0b8576bb3b66c7ce3b"}
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import asyncio, uvloop
    async def main():
        server = await asyncio.start_server(lambda _, writer: writer.write(b"hello\n"), "127.0.0.1")
        reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
        return await reader.readline()
    assert uvloop.run(main()) == b"hello\n"
    END
