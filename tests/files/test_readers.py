"""What a file's bytes are taken for."""

import base64
import gzip
import random
from urllib.parse import quote

import pytest

from tests.support.files import encrypted, pdf
from turngate.files.readers import read_pdf, read_text
from turngate.protocol.conversation.uploads import CHUNK_BYTES, clean_filename, decode_data_url

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
SHORT = [
    "é",
    "5 €",
    "item,£\nx,£3\n",
    "\x1b[31merror\x1b[0m ü\n",
    "<meta charset=latin1>é",
    "你好",
    "ok 👍🏽",
]
LEGACY = [
    ("cp1252", "nom;ville\nZoë;Besançon\nRené;Orléans\n"),
    ("cp1252", "Größe,Preis\nMüller,3 €\n"),
    ("cp1252", "He said “hello” and left…\n"),
    ("cp1252", "café"),
    ("cp1250", "Zażółć gęślą jaźń, to jest polski tekst.\n"),
    ("cp1251", "Привет, мир. Это проверка текста на русском языке.\n"),
    ("cp932", "こんにちは、世界。これは日本語のテキストです。\n"),
    ("gb18030", "你好世界。这是一个中文文本文件。\n"),
    ("cp949", "안녕하세요. 이것은 한국어 텍스트 파일입니다.\n"),
    ("utf-16-le", "name,price\nCafé,3\n"),
    ("utf-16-be", "name,price\nCafé,3\n"),
]


@pytest.mark.parametrize(("encoding", "text"), [*((e, t) for e in UNICODE for t in SHORT), *LEGACY])
def test_text_reads_the_same_in_any_encoding(encoding, text):
    data = text.encode(encoding)
    assert data.decode(read_text(data).encoding).removeprefix("\ufeff") == text


@pytest.mark.parametrize("data", [gzip.compress(b"hello" * 99), bytes(99), random.Random(1).randbytes(4096)])
def test_other_bytes_are_not_text(data):
    assert read_text(data).problem.startswith("is not text")


def test_a_pdf_gives_its_text_by_page():
    reading = read_pdf(pdf("one", None, "three"))
    assert (reading.pages, reading.text) == (3, "[page 1]\none\n\n[page 3]\nthree")
    assert read_pdf(encrypted(pdf("open to all"), "")).text == "[page 1]\nopen to all"


def test_a_pdf_that_cannot_be_read_says_why():
    assert "encrypted" in read_pdf(encrypted(pdf("secret"), "password")).problem
    for damaged in (pdf("cut")[:300], b"%PDF-1.7\n", pdf()):
        assert read_pdf(damaged).problem == "is a damaged PDF"


@pytest.mark.parametrize("size", [1, 2, 3, CHUNK_BYTES + 1])
def test_a_data_url_is_read_however_it_is_spelt(size):
    data = random.Random(size).randbytes(size)
    wrapped = base64.encodebytes(data).decode()
    for payload in (wrapped, wrapped.replace("\n", "\r\n"), wrapped.rstrip("=\n")):
        assert decode_data_url(f"data:text/plain;charset=utf-8;base64,{payload}") == data
    assert decode_data_url(f"data:,{quote(data)}") == data


def test_a_filename_is_one_line_with_no_folder():
    given = ["C:\\fakepath\\a.txt", "../../b", "a\r\nb\u202egnp.exe", " ", None, "x" * 300 + ".csv"]
    assert [*map(clean_filename, given)] == ["a.txt", "b", "a__b_gnp.exe", "file", "file", "x" * 251 + ".csv"]
