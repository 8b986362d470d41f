"""Turns a file's bytes into the tokens that the stack learns from. Nothing here runs a file."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from beeids.collect.host.files.kinds import has_php
from beeids.errors import BeeidsError, needing

LARGEST_PROGRAM = 32 << 20
LARGEST_SCRIPT = 4 << 20
MOST_TOKENS = 5_000  # different ones, of one file
PE, ELF, PHP = "PE", "ELF", "PHP"

_START = 1024  # bytes that say whether a file is text
_ELF_HEADER = 52  # the shorter of its two forms
# For each language: the extensions of its files, and the interpreters that `#!` names.
_LANGUAGES = {
    PHP: (rb"php\d?|phtml?|pht|phar", rb"php"),
    "shell": (rb"(?:ba|k|z)?sh", rb"(?:a|ba|da|k|z)?sh"),
    "Python": (rb"pyw?", rb"python"),
    "Perl": (rb"p[lm]", rb"perl"),
    "Ruby": (rb"rb", rb"ruby"),
    "Lua": (rb"lua", rb"lua"),
    "JavaScript": (rb"[cm]?js", rb"node"),
    "JSP": (rb"jspx?", None),
    "ASP": (rb"aspx?|as[hm]x", None),
    "ColdFusion": (rb"cf[cm]", None),
    "PowerShell": (rb"psm?1", rb"pwsh"),
    "VBScript": (rb"vbs", None),
    "batch": (rb"bat|cmd", None),
}
_SCRIPT_TOKEN = re.compile(
    rb"(?P<blob>[\w+/]{48,})|(?P<escape>\\x[0-9a-f]{2}|\\[0-7]{3})|(?P<number>\d\w*)"
    rb"|\$?[a-z_]\w*\(?|\$[$({]|[<>]&|[`@^|~]"
)
_WORD = re.compile(rb"[\w./%-]{6,64}")
_is_wordy = re.compile(rb"[a-z]{3}|[A-Z]{5}").search  # machine code spells letters by chance


class Sample(NamedTuple):
    type: str  # PE, ELF, a script's language, or "text"
    tokens: str  # with spaces between


def family_of(type_: str) -> str:
    """Each family has a stack of its own, since their tokens have nothing in common."""
    return type_ if type_ in (PE, ELF) else "script"


def sample_of(name: bytes, file: BinaryIO) -> Sample:
    """Raise BeeidsError with the reason if there is nothing to judge."""
    start = file.read(_START)
    is_pe, is_elf = start.startswith(b"MZ") and b"\0" in start, start.startswith(b"\x7fELF")
    largest = LARGEST_PROGRAM if is_pe or is_elf else LARGEST_SCRIPT
    size = file.seek(0, os.SEEK_END)
    if size > largest:
        raise BeeidsError(f"it is larger than {largest >> 20} MiB")
    if not size:
        raise BeeidsError("it is empty")
    file.seek(0)
    data = file.read(size)
    if is_pe:
        with needing("learn"):
            from beeids.learn.files.pe import pe_tokens
        return _sample(PE, pe_tokens(data))
    if is_elf:
        return _sample(ELF, _elf_tokens(data))
    text = _script_in(data)
    return _sample(_language(name, text), _script_tokens(text))


def _sample(type_: str, tokens: Iterable[bytes]) -> Sample:
    """A token is kept 1 + log2(count) times, so that padding a file cannot drown the rest."""
    counts = Counter(tokens).most_common(MOST_TOKENS)
    if not counts:
        raise BeeidsError("it holds no words")
    return Sample(type_, b" ".join(t for t, n in counts for _ in range(n.bit_length())).decode())


def _elf_tokens(data: bytes) -> Iterator[bytes]:
    """The headers are not trusted to say where strings are: a program runs with false ones."""
    if len(data) < _ELF_HEADER:
        raise BeeidsError("it is an ELF file that is cut short")
    return map(bytes.lower, filter(_is_wordy, map(re.Match.group, _WORD.finditer(data))))


def _script_in(data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    if b"\0" not in data[:_START]:
        return data.removeprefix(codecs.BOM_UTF8)
    if tag := has_php(data):  # as in a picture
        return data[tag.start() :].partition(b"\0")[0]
    raise BeeidsError("it is not a script, a PE file or an ELF file")


def _language(name: bytes, text: bytes) -> str:
    """Samples are often named by their hash, so the text is asked as well as the name."""
    first_line = text[:_START].partition(b"\n")[0]
    for language, (_, interpreter) in _LANGUAGES.items():
        if interpreter and re.match(rb"#!.*[/ ]%s[\d.]*(?:\s|\Z)" % interpreter, first_line):
            return language
    for extension in name.lower().split(b".")[:0:-1]:
        for language, (extensions, _) in _LANGUAGES.items():
            if re.fullmatch(extensions, extension):
                return language
    return PHP if has_php(text) else "text"


def _script_tokens(text: bytes) -> Iterator[bytes]:
    """Names, calls and the marks of hiding. Comments count: no one lexer knows every language."""
    for match in _SCRIPT_TOKEN.finditer(text.lower()):
        if match.lastgroup == "blob":
            yield b"<blob%d>" % (match.end() - match.start()).bit_length()
        else:
            yield b"<%s>" % match.lastgroup.encode() if match.lastgroup else match[0]
