"""Editing METADATA and WHEEL. The `email` package would refold and re-encode the fields that stay."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Headers:
    fields: tuple[bytes, ...]
    """Each with its continuation lines and its line ending."""
    body: bytes
    """From the line that ends the fields."""

    @classmethod
    def parse(cls, content: bytes) -> "Headers":
        field = re.compile(rb"[!-9;-~]+:.*(?:\n[ \t].*)*(?:\n|\Z)")
        fields, position = [], 0
        while match := field.match(content, position):
            fields.append(match[0] if match[0].endswith(b"\n") else match[0] + b"\n")
            position = match.end()
        return cls(tuple(fields), content[position:])

    def values(self, name: str) -> list[str]:
        named = (field for field in self.fields if _is_named(field, name))
        return [field.partition(b":")[2].decode(errors="replace").strip() for field in named]

    def replacing(self, name: str, values: Iterable[str]) -> "Headers":
        """These values in place of the field's present ones, or after all fields if it had none."""
        kept = [field for field in self.fields if not _is_named(field, name)]
        place = next((i for i, field in enumerate(self.fields) if _is_named(field, name)), len(kept))
        kept[place:place] = (f"{name}: {value}\n".encode() for value in values)
        return Headers(tuple(kept), self.body)

    def __bytes__(self) -> bytes:
        return b"".join(self.fields) + self.body


def _is_named(field: bytes, name: str) -> bool:
    return field.partition(b":")[0].lower() == name.lower().encode()


def metadata_field(metadata: bytes | None, name: str) -> str | None:
    return " ".join(" ".join(Headers.parse(metadata or b"").values(name)[:1]).split()) or None
