import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.cleaning import Cleaner
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_text
from support.corpus_samples import LINES, TEXTS, write


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.txt", **options):
        read.tally = Tally()
        read.lines = list(read_text(write(tmp_path, name, content), ReadOptions(**options), read.tally))
        return [line.text for line in read.lines]

    return read


@pytest.mark.parametrize(
    ("language", "raw", "said"),
    [
        ("en", "it&amp;#39;s &lt;i&gt;fine&lt;/i&gt;&nbsp;now", "it's fine now"),
        ("en", '>> {\\an8}<font color="red">un</font>real ♪', "unreal"),
        ("en", "- so <noise> yes[cough]no", "so yes no"),
        ("en", "R&D &copy2 is 3 < 5 and 7 > 2 (or so), -4", "R&D &copy2 is 3 < 5 and 7 > 2 (or so), -4"),
        ("tr", "[Müzik] merhaba", "merhaba"),
        ("ja", "【拍手】YouTubeを見た", "YouTubeを見た"),
        ("fa", "\u200fمی\u200cروم", "می\u200cروم"),
        ("de", "Ab\u00adend\ufeff", "Abend"),
    ],
)
def test_markup_goes_and_speech_stays(read, language, raw, said):
    assert read(raw, language=language) == [said]


def test_each_dropped_line_is_counted_by_reason(read):
    lines = ["안녕 OK", "Привет всем вам, 민수", "[음악]", "(웃음)", "깨진 \ufffd 글자", "가" * 1001]
    assert read("\n".join(lines), language="ko") == ["안녕 OK"]
    assert read.tally.dropped == {
        "lines_in_another_script": 1,
        "lines_without_words": 2,
        "tags": 2,
        "lines_with_broken_characters": 1,
        "lines_with_an_overlong_word": 1,
    }


@given(st.lists(st.sampled_from([*"ab가 -–<>[]{}()（）【】&;♪\u200b\t\0é", "&amp;", "<i>"])).map("".join))
def test_the_shortcut_for_clean_lines_changes_nothing(text):
    clean = Cleaner(ReadOptions(language="en"), Tally())
    assert clean(text) == clean(text + "\u200b")  # the invisible character forces the full cleaning


def cues(*timed):
    return "\n".join(
        f"{n}\n00:00:{a:06.3f} --> 00:00:{b:06.3f}\n{text}\n" for n, (a, b, text) in enumerate(timed, 1)
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (
            cues((0, 2, "a\nb"), (2, 2.01, "b"), (2.01, 4, "b\nc"), (4, 4.01, "c"), (4.01, 6, "c\nc")),
            "a b c c",
        ),
        (cues((0, 2, "a"), (2, 4, "a\nb"), (4, 6, "b\nc")), "a b c"),
        (cues((0, 1, "no"), (1, 2, "no"), (2, 3, "no")), "no no no"),
        (cues((0, 1, "- yes (laughs)\n- no"), (1, 2, "1984"), (2, 3, "so")), "yes no 1984 so"),
    ],
    ids=["with flashes", "without", "real repetition", "turns and numbers"],
)
def test_rolling_cues_lose_only_what_they_carry_over(read, content, said):
    assert " ".join(read(content, "a.srt")) == said


def test_a_cue_with_bad_times_names_its_line(read):
    with pytest.raises(InputError, match="line 6"):
        read(TEXTS["subtitles.srt"].replace("00:00:02,000 -->", "00:00:0x,000 -->"), "a.srt")


def test_fleurs_gives_seconds_and_keeps_quotes_but_not_korean_glosses(read):
    row = '7\t1.wav\t"파리(Paris)는 크다\tx\tx\t40000\tMALE\n'
    assert read(row * 2, "dev.tsv", language="ko") == ['"파리는 크다'] * 2
    assert {(line.seconds, line.document) for line in read.lines} == {(2.5, "fleurs-7")}


def test_yodas2_captions_belong_to_their_video(read):
    read(TEXTS["yodas2.json"], "0.json")
    assert [(line.document, round(line.seconds, 2)) for line in read.lines] == [("a-b", 0.9)] * 3


def test_wikipedia_is_read_by_sentence_without_headings(tmp_path):
    table = pa.table({"url": [""], "title": ["Gruß"], "text": ["Geschichte\n\n" + " ".join(LINES)]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert [line.text for line in read_text(tmp_path)] == LINES


def test_columns_paths_and_annotations_can_be_named(read):
    assert read('Q,A\nwie,"so\nso"', "a.csv", columns={"text": ["Q", "A"]}) == ["wie", "so so"]
    assert read("1\tja _pause doch\n2\tnein", columns={"text": 2}, remove="_pause") == ["ja doch", "nein"]
    assert read('[{"t": [{"s": "a"}, {"s": "b"}]}]', "a.json", columns={"text": "t.s"}) == ["a", "b"]
    with pytest.raises(InputError, match="--column text=NAME"):
        read("Q,A\nwie,so", "a.csv")


def test_prose_is_not_taken_for_a_table_or_json(read):
    assert read("[Music] text\nword count\nsentence, text, more", language="en") == [
        "text",
        "word count",
        "sentence, text, more",
    ]


GERMAN = (
    "Später möchte ich über die Brücke gehen, weil es drüben schöner ist als hier bei uns im grauen Viertel. "
    "Kommst du mit, oder bleibst du lieber daheim und liest dein neues Buch zu Ende, während draußen langsam "
    "der Regen aufhört und endlich wieder Sonne scheint?"
)
ENGLISH = (
    "I think that they are going over the bridge later, because it looks much nicer there than around this "
    "grey neighbourhood. Would you rather come along with us, or stay at home and finish reading your new "
    "book while the rain slowly stops outside?"
)


@pytest.mark.parametrize(
    ("language", "text", "sign"),
    [
        ("de", GERMAN, None),
        ("en", ENGLISH, None),
        ("de", GERMAN.encode().decode("cp1252"), "foreign to it"),
        ("de", ENGLISH, "English ones"),
        ("it", GERMAN, "foreign to it"),
        ("ko", ENGLISH, "another script"),
    ],
    ids=range(6),
)
def test_garbled_or_foreign_text_draws_a_warning(read, language, text, sign):
    read(text, language=language)
    assert [sign in message for message in read.tally.warnings] == ([True] if sign else [])


@pytest.mark.parametrize(
    ("language", "path"),
    [
        *((code, f"hermitdave/*/content/2018/{code}/*") for code in ("is", "ja", "ka", "si", "th", "uk")),
        *((code, f"orgtre/*/bld/top_sentences/{code}_*") for code in ("is", "ka", "uk")),
        ("my", "MicrosoftTranslator/NTREX/*/*mya.txt"),
    ],
)
def test_the_kits_dirty_files_draw_a_warning(kit, language, path):
    for _ in read_text((kit / "mirror/github").glob(path), ReadOptions(language=language), tally := Tally()):
        pass
    assert "looks garbled" in tally.warnings[0]


def test_chamorro_is_not_chat(read):
    assert read("Håfa adai.", "tatoeba.cha", language="ch") == ["Håfa adai."]
