name: grpcio
license: Apache-2.0
versions:
  "1.86.1": {sha256: "46458eb6eb1e12552f14fd6ef2d69cab1829828072553d41feb0ba4ec0128ce8"}
test:
  run: |
    python - <<'END'
    from concurrent.futures import ThreadPoolExecutor
    import grpc
    method = grpc.unary_unary_rpc_method_handler(lambda request, context: request[::-1])
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("Mirror", {"Turn": method})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel(f"localhost:{port}", compression=grpc.Compression.Gzip) as channel:
        assert channel.unary_unary("/Mirror/Turn")(b"riscv" * 9999, timeout=120) == b"vcsir" * 9999
    server.stop(None).wait()
    END
