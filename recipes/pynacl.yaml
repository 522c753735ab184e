name: PyNaCl
license: Apache-2.0
versions:
  "1.6.2": {sha256: "018494d6d696ae03c7e656e5e74cdfd8ea1326962cc401bcf018f1ed8436811c"}
build:
  kind: abi3  # upstream's wheel is cp38-abi3
test:
  run: |
    python - <<'END'
    from nacl import public, pwhash, signing
    key = public.PrivateKey.generate()
    assert public.SealedBox(key).decrypt(public.SealedBox(key.public_key).encrypt(b"text")) == b"text"
    # The first test vector of RFC 8032.
    signer = signing.SigningKey(bytes.fromhex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"))
    assert signer.sign(b"").signature.hex().startswith("e5564300c360ac72")
    assert pwhash.verify(pwhash.argon2id.str(b"word", opslimit=1, memlimit=8192), b"word")
    END
