"""Files into tokens. The programs here are headers and strings, with no code."""

import io
import struct
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beeids.errors import BeeidsError
from beeids.learn.files.samples import MOST_TOKENS, sample_of
from bench.specimens import pe_importing
from tests.rig.waiting import program

SCRIPT = "<?php\n@Pretend($_POST['a'], 42);\n"
PE = pe_importing(["OpenProcess", "Sleep"])


def sample(data, name=b"file"):
    return sample_of(name, io.BytesIO(data))


def test_a_script_gives_its_calls_names_and_marks_of_hiding():
    text = SCRIPT.encode() + b"'%s' \\x41 `x`" % (b"QUJD" * 20)
    assert set(sample(text).tokens.split()) == {
        *("php", "@", "pretend(", "$_post", "a", "<number>", "<blob7>", "<escape>", "`", "x")
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [SCRIPT, "#!/bin/sh\necho hello\n"])
def test_a_script_saved_on_windows_reads_the_same(text, encoding):
    assert sample(text.replace("\n", "\r\n").encode(encoding)) == sample(text.encode())


def test_php_inside_a_picture_reads_as_that_php():
    assert sample(b"\xff\xd8\0JFIF" + SCRIPT.encode() + b"\0pixels") == sample(SCRIPT.encode())


@pytest.mark.parametrize(
    ("name", "text", "language"),
    [
        (b"3fa9c1", SCRIPT, "PHP"),
        (b"me.PHP.jpg", "<? hello", "PHP"),
        (b"job.txt", "#!/usr/bin/env python3.11\nhello", "Python"),
        (b"job.py", "#!/bin/bash -e\necho '<?php '", "shell"),
        (b"a.ps1", "Write-Host", "PowerShell"),
        (b"README", "MZ is a signature", "text"),
    ],
)
def test_a_language_is_told_by_the_first_line_the_name_or_the_text(name, text, language):
    assert sample(text.encode(), name).type == language


def test_a_pe_file_gives_its_headers_and_imports():
    kind, tokens = sample(PE, b"innocent.jpg")
    wanted = {"machine=14c", "subsystem=3", "section=.idata", "standin.dll", "openprocess", "sleep"}
    assert kind == "PE"
    assert set(tokens.split()) >= wanted


def test_a_packed_section_shows_in_its_entropy():
    assert "entropy=7" in sample(pe_importing(["Sleep"], Random(1).randbytes(9000))).tokens
    assert "entropy=7" not in sample(PE).tokens


def test_a_real_elf_file_gives_its_strings():
    kind, tokens = sample(Path(program("ls")).read_bytes())
    assert kind == "ELF"
    assert "libc.so.6" in tokens.split()


def test_padding_adds_few_tokens():
    assert sample(b"<?php " + b"a " * 100_000).tokens.split().count("a") == 17
    names = b" ".join(b"name%d" % number for number in range(2 * MOST_TOKENS))
    assert len(sample(names).tokens.split()) == MOST_TOKENS


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b" \n", "no words"),
        (b"\x89PNG\0", "not a script"),
        (b"\x7fELF\x02", "cut short"),
        (PE[:-10], "cut short"),
        (PE[:100], "headers are damaged"),
        (PE[:70] + struct.pack("<H", 65_535) + PE[72:], "more than 96 sections"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_judged_says_why(data, reason):
    with pytest.raises(BeeidsError, match=reason):
        sample(data)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dictionaries(st.integers(2, 600), st.integers(0, 255), max_size=12))
def test_a_damaged_pe_file_gives_plain_tokens_or_a_reason(damage):
    data = bytes(damage.get(place, byte) for place, byte in enumerate(PE))
    with suppress(BeeidsError):
        tokens = sample(data).tokens
        assert tokens.isascii()
        assert tokens.isprintable()
