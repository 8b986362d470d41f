"""The tokens of a Windows program: its headers, its sections and what it imports."""

import re
from collections.abc import Iterator
from typing import Any

import pefile

from beeids.errors import BeeidsError

MOST_SECTIONS = 96  # the limit that Microsoft's specification gives for the loader
_ENTROPY_BYTES = 1 << 16  # from the start of each section
_IMPORTS = {
    "IMAGE_DIRECTORY_ENTRY_IMPORT": "DIRECTORY_ENTRY_IMPORT",
    "IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT": "DIRECTORY_ENTRY_DELAY_IMPORT",
}
_AS_THEY_ARE = (
    "Magic",
    "Subsystem",
    "MajorLinkerVersion",
    "MajorOperatingSystemVersion",
    "MajorImageVersion",
    "MajorSubsystemVersion",
    "ImageBase",
    "FileAlignment",
)
_BY_MAGNITUDE = (
    "SizeOfCode",
    "SizeOfInitializedData",
    "SizeOfUninitializedData",
    "SizeOfImage",
    "SizeOfStackReserve",
)


def pe_tokens(data: bytes) -> list[bytes]:
    try:
        pe = pefile.PE(data=data, fast_load=True)
        if pe.FILE_HEADER.NumberOfSections > MOST_SECTIONS:
            raise BeeidsError(f"it is a PE file with more than {MOST_SECTIONS} sections")
        ends = (s.PointerToRawData + s.SizeOfRawData for s in pe.sections if s.SizeOfRawData)
        if max(ends, default=pe.OPTIONAL_HEADER.SizeOfHeaders) > len(data):
            raise BeeidsError("it is a PE file that is cut short")
        pe.parse_data_directories([pefile.DIRECTORY_ENTRY[entry] for entry in _IMPORTS])
    except pefile.PEFormatError:
        raise BeeidsError("it starts as a PE file, but its headers are damaged") from None
    tokens = *map(str.encode, _headers(pe)), *_sections(pe), *_imports(pe)
    return [re.sub(rb"[^!-~]", b"?", token[:100].lower()) for token in tokens]


def _headers(pe: Any) -> Iterator[str]:
    header, optional = pe.FILE_HEADER, pe.OPTIONAL_HEADER
    yield f"machine={header.Machine:x}"
    yield f"sections={header.NumberOfSections}"
    yield f"checksum={bool(optional.CheckSum)}"
    yield f"overlay={pe.get_overlay_data_start_offset() is not None}"
    yield from _flags("file", header.Characteristics)
    yield from _flags("dll", optional.DllCharacteristics)
    yield from (f"{field}={getattr(optional, field):x}" for field in _AS_THEY_ARE)
    yield from (f"{field}~{getattr(optional, field).bit_length()}" for field in _BY_MAGNITUDE)
    yield from (entry.name for entry in optional.DATA_DIRECTORY if entry.Size)


def _flags(name: str, bits: int) -> Iterator[str]:
    return (f"{name}&{1 << bit:x}" for bit in range(bits.bit_length()) if bits >> bit & 1)


def _sections(pe: Any) -> Iterator[bytes]:
    for section in pe.sections:
        name, access = section.Name.rstrip(b"\0"), section.Characteristics >> 29
        entropy = section.entropy_H(
            section.get_data(length=_ENTROPY_BYTES)[: section.SizeOfRawData]
        )
        yield b"section=" + name
        yield b"access=%d,entropy=%d" % (access, entropy)
        if section.Misc_VirtualSize > 2 * section.SizeOfRawData:  # room to unpack into
            yield b"access=%d,grows" % access
        if section.contains_rva(pe.OPTIONAL_HEADER.AddressOfEntryPoint):
            yield b"entry=" + name


def _imports(pe: Any) -> Iterator[bytes]:
    for table in _IMPORTS.values():
        for library in getattr(pe, table, ()):
            yield library.dll
            for symbol in library.imports:
                yield symbol.name or b"%s#%d" % (library.dll, symbol.ordinal or 0)
