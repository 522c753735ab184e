name: caio
license: Apache-2.0
versions:
  "1.0.1": {sha256: "7a71249332b24f2aea622739aca7a658fe21cedacfea5673bebbbd1933474758"}
test:
  run: |
    python - <<'END'
    import asyncio, os
    from caio import thread_aio_asyncio
    async def main(descriptor):
        async with thread_aio_asyncio.AsyncioContext() as context:
            await context.write(b"riscv64", descriptor, 0)
            return await context.read(2, descriptor, 5)
    assert asyncio.run(main(os.open("file", os.O_RDWR | os.O_CREAT))) == b"64"
    END
