from pathlib import Path

import pytest

from pipeledger import ConfigError
from pipeledger.common.text import decode_stream, decode_text

PATH = Path("bill.csv")
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def streamed(raw, size):
    return "".join(decode_stream((raw[start : start + size] for start in range(0, len(raw), size)), raw[:4]))


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", ["a: 1", "owner: Zoë\r\n", "name;注文;😀\n", "- $%^&*{}[]\x1b[0m ±½©"])
def test_unicode_is_read_in_each_encoding(text, encoding):
    assert decode_text(text.encode(encoding), PATH) == text
    assert streamed(text.encode(encoding), 3) == text


@pytest.mark.parametrize("text", ["", "é", "注文", "😀🎉", "Ã©", "# encoding: cp1252\nowner: Zoë", "ab\0\0\0\0"])
def test_valid_utf8_is_read_as_utf8_however_odd(text):
    assert decode_text(text.encode(), PATH) == text


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"\xe9", "é"),
        (b"\xf1a", "ña"),
        (b"\x805 \x93net\x94", "€5 “net”"),
        (b"a: 1\n" * 10_000 + b"Zo\xeb\n", "a: 1\n" * 10_000 + "Zoë\n"),
    ],
    ids=["one byte", "also fits utf-16", "not in latin-1", "far into the file"],
)
def test_windows_text_is_read(raw, text):
    assert decode_text(raw, PATH) == text


def test_byte_order_mark_and_ctrl_z_are_dropped_and_accents_composed():
    assert decode_text(b"\xef\xbb\xbfcafe\xcc\x81\x1a", PATH) == "caf\u00e9"


@pytest.mark.parametrize(
    "raw", [b"name: \x81\x40", b"\xff\xfea\x00b", b"\xff\xfe\xac\x205"], ids=["shift-jis", "cut short", "cut early"]
)
def test_other_bytes_are_refused_with_the_fix(raw):
    with pytest.raises(ConfigError, match=r"bill\.csv: not text .* Save it as UTF-8"):
        decode_text(raw, PATH)


@pytest.mark.parametrize("size", [1, 2, 1024])
def test_stream_may_mix_utf8_and_windows_text_in_one_line(size):
    assert streamed(b'["caf\xc3\xa9", "Zo\xeb \x80", "\xe6\xb3\xa8\x81"]', size) == '["café", "Zoë €", "注\ufffd"]'


def test_stream_goes_on_after_half_a_surrogate_pair():
    assert streamed(b"\xff\xfea\x00\x3d\xd8b\x00", 2) == "a\ufffdb"
