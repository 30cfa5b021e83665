"""Every sample gives the same records, however it was saved."""

import bz2
import codecs
import gzip
import io
import lzma
import unicodedata
import zipfile

import pytest
from xopen import xopen

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_text, read_timings
from duplex_vocab.text.words import nfc
from support.corpus_samples import COUNTS, LINES, TEXTS, TIMINGS, WORDS, write


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner", text)
    return buffer.getvalue()


FORMS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows": lambda text: text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "nfd": lambda text: unicodedata.normalize("NFD", text).encode(),
    "blank lines around": lambda text: f"\n\n{text}\n \n\n".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "zip": zipped,
}


@pytest.mark.parametrize("name", TIMINGS)
def test_timings(tmp_path, name):
    for form, save in FORMS.items():
        path = write(tmp_path, name, save(TIMINGS[name]))
        for chosen in (None, name.partition(".")[0]):
            (stream,) = read_timings(path, ReadOptions(language="de", format=chosen))
            assert [(nfc(text), start, end) for text, start, end in stream.words] == WORDS, form
            assert stream.language == "de"


@pytest.mark.parametrize("name", TIMINGS)
def test_timings_are_recognised_by_content_alone(tmp_path, name):
    (stream,) = read_timings(write(tmp_path, "unnamed", TIMINGS[name]))
    assert stream.words == WORDS


@pytest.mark.parametrize("name", TEXTS)
def test_text(tmp_path, name):
    for form, save in FORMS.items():
        path = write(tmp_path, name, save(TEXTS[name]))
        for chosen in (None, name.partition(".")[0]):
            assert [
                line.text for line in read_text(path, ReadOptions(language="de", format=chosen))
            ] == LINES, form


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *COUNTS.items(),
        ("uniq.txt", "   1200 ja\n     31 schön\n      2 null\n"),
        ("list.tsv", "Wort\tAnzahl\nja\t1.200\nschön\t31\nnull\t2\nnie\t0\n"),
        ("list.csv", "Count;Word\n1200;ja\n;\n31;schön\n2;null\n"),
        ("bare.csv", "ja,1200\nschön,31\nnull,2\n"),
    ],
)
def test_word_counts(tmp_path, name, content):
    for form, save in FORMS.items():
        lines = list(read_text(write(tmp_path, name, save(content)), ReadOptions(language="de")))
        assert [(line.text, line.count) for line in lines] == [("ja", 1200), ("schön", 31), ("null", 2)], form
        assert all(line.is_word_count for line in lines)


@pytest.mark.parametrize(
    ("language", "charset", "text"),
    [
        ("ko", "cp949", "안녕하세요 여러분"),
        ("ja", "shift_jis", "こんにちは皆さん"),
        ("ru", "cp1251", "Привет всем"),
        ("zh", "gbk", "请问几点"),
        ("de", "cp1252", "schön"),
    ],
)
def test_a_code_page_is_read_only_when_it_is_named(tmp_path, language, charset, text):
    path = write(tmp_path, "a.txt", text.encode(charset))
    with pytest.raises(InputError, match=r"a\.txt, line 1: .*--charset"):
        list(read_text(path, ReadOptions(language=language)))
    write(tmp_path, "b.txt", text.encode("utf-8-sig"))
    assert [line.text for line in read_text(tmp_path, ReadOptions(charset=charset))] == [text] * 2


@pytest.mark.parametrize("end", ["Kö".encode()[:-1], b"K\xffln\n", "서".encode()[:-1]], ids=range(3))
@pytest.mark.parametrize("language", ["de", "ko", None])
def test_damaged_utf8_is_never_read_as_a_code_page(tmp_path, end, language):
    path = write(tmp_path, "a.txt", "München ist schön\n".encode() * 3 + end)
    with pytest.raises(InputError, match="line 4: These bytes are not utf-8"):
        list(read_text(path, ReadOptions(language=language)))


@pytest.mark.parametrize("text", ["{}[]|||;;;<<>>é€", "и 5\nќе 4\nѕ 3\n" * 300, "é", "네"], ids=len)
def test_valid_utf8_is_never_taken_for_something_else(tmp_path, text):
    assert [line for _, line in read_lines(write(tmp_path, "a.txt", text))] == text.splitlines()


def test_compression_is_known_by_content_and_not_by_name(tmp_path):
    with xopen(packed := tmp_path / "a.txt.zst", "w", threads=0) as file:
        file.write("schön")
    for path in (packed, write(tmp_path, "unpacked.txt.gz", "schön")):
        assert list(read_lines(path)) == [(1, "schön")]


def test_lines_are_whole_and_numbered_across_blocks(tmp_path):
    lines = ["é" * (n * 9973 % 150_000) for n in range(30)]
    assert list(read_lines(write(tmp_path, "a.txt", "\r\n".join(lines)))) == list(enumerate(lines, 1))


def test_input_past_the_limits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(size_limits, "LINE_CHARACTERS", 100_000)
    monkeypatch.setattr(size_limits, "UNPACKED_BYTES", 1_000_000)
    for content, message in [
        ("a\n" + "b" * 100_001, "line 2: The line is over 100,000"),
        (gzip.compress(b"{}\n" + b" " * 90_000 + (b"\n" + b" " * 90_000) * 30), "unpacks to over 200 times"),
        (gzip.compress(TIMINGS["native.jsonl"].encode())[:-12], "damaged or cut short"),
        ("[" * 5000 + "]" * 5000, "Not valid JSON"),
        (f'{{"words": [["{"a" * 1001}", 0, 1]]}}', "over 1000 characters"),
        (f"word,start\n{'a' * 1001},0", "at most 1000 characters"),
    ]:
        with pytest.raises(InputError, match=message):
            list(read_timings(write(tmp_path, "a", content)))


@pytest.mark.parametrize(
    ("charset", "text"), [("cp1252", "un café"), ("cp1251", "Да, я тут"), ("cp949", "네 맞아요")]
)
def test_utf8_beside_a_code_page_stays_utf8(tmp_path, charset, text):
    write(tmp_path, "a.txt", text.encode(charset))
    write(tmp_path, "b.txt", f"{text}!".encode())
    assert [line.text for line in read_text(tmp_path, ReadOptions(charset=charset))] == [text, f"{text}!"]


def test_a_short_code_page_may_look_like_utf8(tmp_path):
    write(tmp_path, "a.txt", "치".encode("cp949"))
    assert [line.text for line in read_text(tmp_path, ReadOptions(charset="cp949"))] == ["치"]
