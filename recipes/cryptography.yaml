name: cryptography
license: Apache-2.0 OR BSD-3-Clause
versions:
  "51.0.1": {sha256: "1f763c5bcb70bd3edcf94ba085ea576de3e1f8ca77703b7c06838a67762d7483"}
build:
  kind: abi3  # upstream's wheel is cp311-abi3
system-packages:
  apt:
    - libssl-dev  # Debian builds it with this, and the source includes openssl/asn1.h
  dnf:
    - openssl-devel  # Debian builds it with this, and the source includes openssl/asn1.h
notes: Legacy ciphers, such as RC4 and Blowfish, work only on a system that keeps OpenSSL's modules where the build's image does.
audit:
  allow:
    library-data:
      libcrypto: it reads no certificate folder, and only the legacy ciphers need a plug-in
test:
  suite: true
  suite-timeout: 2m
  run: |
    python - <<'END'
    import hashlib
    from cryptography.fernet import Fernet
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    fernet = Fernet(Fernet.generate_key())
    assert fernet.decrypt(fernet.encrypt(b"text")) == b"text"
    digest = hashes.Hash(hashes.SHA256())
    assert digest.finalize() == hashlib.sha256().digest()
    key, scheme = ec.generate_private_key(ec.SECP256R1()), ec.ECDSA(hashes.SHA256())
    key.public_key().verify(key.sign(b"text", scheme), b"text", scheme)
    END
