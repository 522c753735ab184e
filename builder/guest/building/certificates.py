"""A certificate authority that lives as long as one container without a network.

An image need not have the openssl program, and Python's own library cannot make a certificate. The key
guards nothing: it only lets the build's tools accept the download proxy.
"""

from __future__ import annotations

import base64
import hashlib
import secrets

# The curve P-256.
PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
GENERATOR = (
    0x6B17D1F2E12C4247F8BCE6E563A440F277037D812DEB33A0F4A13945D898C296,
    0x4FE342E2FE1A7F9B8EE7EB4A7C0F9E162BCE33576B315ECECBB6406837BF51F5,
)

# DER's tags, and the object identifiers that are used.
INTEGER, BITS, OCTETS, TEXT, TIME, SEQUENCE, SET = 0x02, 0x03, 0x04, 0x0C, 0x17, 0x30, 0x31
VERSION, EXTENSIONS, PARAMETERS, KEY_ID, DNS_NAME = 0xA0, 0xA3, 0xA0, 0x80, 0x82
TRUE = bytes.fromhex("0101ff")
EC_KEY, P256 = bytes.fromhex("06072a8648ce3d0201"), bytes.fromhex("06082a8648ce3d030107")
ECDSA_WITH_SHA256 = bytes.fromhex("300a06082a8648ce3d040302")
COMMON_NAME = bytes.fromhex("0603550403")
OWN_KEY, KEY_USAGE, OTHER_NAMES, CONSTRAINTS, ISSUERS_KEY = (
    bytes.fromhex(f"0603551d{number}") for number in ("0e", "0f", "11", "13", "23")
)
SIGNS_CERTIFICATES = b"\x02\x04"

AUTHORITY = "rvwheels downloads"


class Authority:
    """It has one key, for itself and for every host."""

    def __init__(self) -> None:
        self._secret = random_number()
        x, y = multiple_of_generator(self._secret)
        self._point = b"\x04" + x.to_bytes(32, "big") + y.to_bytes(32, "big")
        self._key_id = hashlib.sha256(self._point).digest()[:20]

    def own_certificate(self) -> str:
        return self._certificate(
            AUTHORITY,
            extension(CONSTRAINTS, der(SEQUENCE, TRUE), TRUE),
            extension(KEY_USAGE, der(BITS, SIGNS_CERTIFICATES), TRUE),
            extension(OWN_KEY, der(OCTETS, self._key_id)),
        )

    def key_and_certificate_for(self, host: str) -> str:
        key = der(SEQUENCE, integer(1), der(OCTETS, self._secret.to_bytes(32, "big")), der(PARAMETERS, P256))
        return pem("EC PRIVATE KEY", key) + self._certificate(
            "download",
            extension(OTHER_NAMES, der(SEQUENCE, der(DNS_NAME, host.encode()))),
            extension(ISSUERS_KEY, der(SEQUENCE, der(KEY_ID, self._key_id))),
        )

    def _certificate(self, subject: str, *extensions: bytes) -> str:
        content = der(
            SEQUENCE,
            der(VERSION, integer(2)),
            integer(secrets.randbits(64) + 1),
            ECDSA_WITH_SHA256,
            name(AUTHORITY),
            der(SEQUENCE, der(TIME, b"700101000000Z"), der(TIME, b"491231235959Z")),
            name(subject),
            der(SEQUENCE, der(SEQUENCE, EC_KEY, P256), der(BITS, b"\0", self._point)),
            der(EXTENSIONS, der(SEQUENCE, *extensions)),
        )
        return pem(
            "CERTIFICATE", der(SEQUENCE, content, ECDSA_WITH_SHA256, der(BITS, b"\0", self._sign(content)))
        )

    def _sign(self, content: bytes) -> bytes:
        digest, nonce = int.from_bytes(hashlib.sha256(content).digest(), "big"), random_number()
        r = multiple_of_generator(nonce)[0] % ORDER
        s = pow(nonce, -1, ORDER) * (digest + r * self._secret) % ORDER
        return der(SEQUENCE, integer(r), integer(s))


def random_number() -> int:
    return secrets.randbelow(ORDER - 1) + 1


def multiple_of_generator(factor: int) -> tuple[int, int]:
    point = GENERATOR
    for bit in f"{factor:b}"[1:]:
        point = sum_of(point, point)
        if bit == "1":
            point = sum_of(point, GENERATOR)
    return point


def sum_of(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    (x1, y1), (x2, y2) = one, other
    rise, run = (3 * x1 * x1 - 3, 2 * y1) if one == other else (y2 - y1, x2 - x1)
    slope = rise * pow(run, -1, PRIME)
    x = (slope * slope - x1 - x2) % PRIME
    return x, (slope * (x1 - x) - y1) % PRIME


def der(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    if len(content) < 0x80:
        return bytes([tag, len(content)]) + content
    length = len(content).to_bytes((len(content).bit_length() + 7) // 8, "big")
    return bytes([tag, 0x80 + len(length)]) + length + content


def integer(number: int) -> bytes:
    return der(INTEGER, number.to_bytes(number.bit_length() // 8 + 1, "big"))


def name(text: str) -> bytes:
    return der(SEQUENCE, der(SET, der(SEQUENCE, COMMON_NAME, der(TEXT, text.encode()))))


def extension(identifier: bytes, value: bytes, is_critical: bytes = b"") -> bytes:
    return der(SEQUENCE, identifier, is_critical, der(OCTETS, value))


def pem(label: str, content: bytes) -> str:
    return f"-----BEGIN {label}-----\n{base64.encodebytes(content).decode()}-----END {label}-----\n"
