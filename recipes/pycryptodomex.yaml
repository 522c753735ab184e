name: pycryptodomex
license: BSD-2-Clause AND Unlicense AND MIT
versions:
  "3.24.2": {sha256: "e4dbc29e2575365d15e272f769329106277649aea081e2119cf43d66950f8f8f"}
build:
  kind: abi3  # upstream's wheel is cp37-abi3
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import hashlib
    from Cryptodome.Cipher import AES
    from Cryptodome.Hash import SHA256, SHA3_256
    from Cryptodome.PublicKey import ECC
    from Cryptodome.Signature import DSS
    assert SHA3_256.new(b"text").digest() == hashlib.sha3_256(b"text").digest()
    sealed = AES.new(b"k" * 16, AES.MODE_GCM, nonce=b"n").encrypt_and_digest(b"text")
    assert AES.new(b"k" * 16, AES.MODE_GCM, nonce=b"n").decrypt_and_verify(*sealed) == b"text"
    signer = DSS.new(ECC.generate(curve="P-256"), "fips-186-3")
    signer.verify(SHA256.new(b"text"), signer.sign(SHA256.new(b"text")))
    END
