name: pycryptodome
license: BSD-2-Clause AND Unlicense AND MIT
versions:
  "4.8.1": {sha256: "693d42605003de166ce91f4b0eaf1d952a20e32f0c1f723e73913cc9b9410d3d"}
build:
  kind: abi3  # upstream's wheel is cp39-abi3
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import hashlib
    from Crypto.Cipher import AES
    from Crypto.Hash import SHA256, SHA3_256
    from Crypto.PublicKey import ECC
    from Crypto.Signature import DSS
    assert SHA3_256.new(b"text").digest() == hashlib.sha3_256(b"text").digest()
    sealed = AES.new(b"k" * 16, AES.MODE_GCM, nonce=b"n").encrypt_and_digest(b"text")
    assert AES.new(b"k" * 16, AES.MODE_GCM, nonce=b"n").decrypt_and_verify(*sealed) == b"text"
    signer = DSS.new(ECC.generate(curve="P-256"), "fips-186-3")
    signer.verify(SHA256.new(b"text"), signer.sign(SHA256.new(b"text")))
    END
