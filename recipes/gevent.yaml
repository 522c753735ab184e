name: gevent
license: MIT
versions:
  "26.9.0": {sha256: "4dd4703d71737a456c1c9df5cd43a82934e5b10c87549caa02495f487d1ef0b1"}
test:
  suite: true
  suite-timeout: 2m
  requires: [cffi]
  run: |
    python - <<'END'
    import gevent, gevent.libev.corecext, gevent.libuv._corecffi
    from gevent import server, socket
    echo = server.StreamServer(("127.0.0.1", 0), lambda peer, _: peer.sendall(peer.recv(9).upper()))
    echo.start()
    def ask(text):
        with socket.create_connection(echo.address) as peer:
            peer.sendall(text)
            return peer.recv(9)
    assert [job.get() for job in [gevent.spawn(ask, text) for text in (b"a", b"b")]] == [b"A", b"B"]
    assert type(gevent.get_hub().loop) is gevent.libev.corecext.loop
    END
