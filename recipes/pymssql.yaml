name: pymssql
license: LGPL-2.1-or-later
versions:
  "2.4.8": {sha256: "c686193b82d094f387ebaae000dbf3b88331d0ddc9f80729487d639cbdf08b13"}
libraries: [freetds]
env:
  PYMSSQL_FREETDS: $PREFIX
  LINK_FREETDS_STATICALLY: "no"
test:
  suite: true
  suite-timeout: 1m
  run: |
    python - <<'END'
    import contextlib, socket, threading, pymssql
    server, heard = socket.create_server(("127.0.0.1", 0)), []
    def listen():
        with server, server.accept()[0] as peer:
            heard.append(peer.recv(8))
    threading.Thread(target=listen).start()
    with contextlib.suppress(pymssql.OperationalError):
        pymssql.connect("127.0.0.1", "me", "word", port=server.getsockname()[1], tds_version="7.3", encryption="require")
    assert heard[0][0] == 0x12  # the packet that opens a login
    END
