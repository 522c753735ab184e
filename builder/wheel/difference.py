"""Where two wheels differ: which members, and in ELF files which sections."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile


@dataclass(frozen=True)
class Difference:
    member: str
    how: str
    sections: tuple[str, ...] = ()


def differences(original: Path, rebuilt: Path) -> list[Difference]:
    """Empty although the files differ when only their compression does."""
    found = []
    with zipfile.ZipFile(original) as one, zipfile.ZipFile(rebuilt) as other:
        ones, others = ({info.filename: info for info in archive.infolist()} for archive in (one, other))
        for name in sorted(ones.keys() | others.keys()):
            if name not in ones or name not in others:
                found.append(Difference(name, f"only in the {'original' if name in ones else 'rebuild'}"))
            elif (before := one.read(name)) != (after := other.read(name)):
                found.append(Difference(name, "content", _differing_sections(before, after)))
            elif (ones[name].external_attr, ones[name].date_time) != (
                others[name].external_attr,
                others[name].date_time,
            ):
                found.append(Difference(name, "mode or time"))
    # RECORD follows from the other members.
    return [each for each in found if not each.member.endswith(".dist-info/RECORD")] or found


def _differing_sections(before: bytes, after: bytes) -> tuple[str, ...]:
    try:
        one, other = _sections(before), _sections(after)
    except ELFError:
        return ()
    return tuple(name for name in {**one, **other} if one.get(name) != other.get(name))


def _sections(content: bytes) -> dict[str, bytes]:
    elf = ELFFile(io.BytesIO(content))
    return {section.name: section.data() for section in elf.iter_sections() if section.name}
