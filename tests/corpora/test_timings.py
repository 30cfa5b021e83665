import argparse
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from duplex_vocab.cli.options import add_reading_arguments, reading_options
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_source, read_timings
from duplex_vocab.corpora.timings.native import write_jsonl, write_parquet
from support.corpus_samples import TEXTS, TIMINGS, WORDS, dumps, each, manifest, write


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        read.tally = Tally()
        return list(read_timings(write(tmp_path, name, content), ReadOptions(**options), read.tally))

    return read


seconds = st.floats(0, 1e6)
streams = st.builds(
    Stream,
    recording=st.text(min_size=1),
    language=st.sampled_from(["ko", "zh-Hant", "und"]),
    words=st.lists(st.tuples(st.text(), seconds, seconds)),
    speaker=st.none() | st.text(),
    loss=st.none() | seconds,
    extra=st.dictionaries(st.sampled_from(["clip", "extra"]), st.text()),
)


@pytest.mark.parametrize(("save", "name"), [(write_jsonl, "a.jsonl"), (write_parquet, "a.parquet")])
@given(written=st.lists(streams, max_size=3))
def test_our_formats_give_back_exactly_what_was_written(tmp_path, save, name, written):
    save(tmp_path / name, written)
    assert list(read_timings(tmp_path / name, ReadOptions(as_written=True))) == written


def test_parquet_of_a_newer_version_is_refused(tmp_path):
    write_parquet(path := tmp_path / "a.parquet", [Stream("a", "de", WORDS)])
    pq.write_table(pq.read_table(path).replace_schema_metadata({"duplex_vocab.timings": "2"}), path)
    with pytest.raises(InputError, match="Upgrade"):
        list(read_timings(path))


def test_parquet_with_one_word_a_row(tmp_path):
    pq.write_table(pa.table(list(zip(*WORDS, strict=True)), ["Word", "start", "end"]), tmp_path / "a.parquet")
    assert [stream.words for stream in read_timings(tmp_path)] == [WORDS]


@pytest.mark.parametrize("position", [1, 2, 3])
@pytest.mark.parametrize(
    "line",
    [
        *(
            f'{{"words": [["a", 0.0, 0.1], ["b", {time}, 1.0]]}}'
            for time in ("NaN", "-0.1", '"0.5"', "true", "null", "1e99")
        ),
        '{"words": [["a", 0.0]]}',
        '{"words": [[1, 0.0, 1.0]]}',
        '{"words": ["abc"]}',
        '{"words": [["a", 0.0, 1.0]], "loss": "low"}',
        '{"words": [["a", 0.0, 1.0]], "language": "xx-nonsense"}',
        '{"recording": "a"}',
        '{"recording": "a", "words": [["a", 0',
    ],
)
def test_a_malformed_line_is_named(read, line, position):
    lines = [TIMINGS["native.jsonl"].strip()] * 2
    lines.insert(position - 1, line)
    with pytest.raises(InputError, match=f"a.jsonl, line {position}: "):
        read("\n".join(lines), "a.jsonl")


@pytest.mark.parametrize(
    "content",
    [
        "WORD;Start;END\n" + each("{w};{s};{e}").replace(".", ","),
        "sep=;\nword;start;end\n" + each("{w};{s};{e}"),
        "Word start times, session 1,,\n,,\nword, start, end\n" + each('"{w}", {s}, {e}\n,,'),
        "word,startMs,endMs\n" + each('"{w}",{S},{E}'),
        "word\tstart\tend\n" + each("{w}\t{S}\t{E}"),
        "word;start;end\n" + each("{w};{S:,};{E:,}").replace(";1,", ";1.").replace(";2,", ";2."),
        "word,start,end\n" + each('"{w}","{S:,}","{E:,}"'),
        "word|start_time|end_time\n" + each("{w}|00:00:0{s}|00:00:0{e}"),
        "word,start,end,speaker\n" + each('"{w}",{s},{e},A').replace(",A", ", A", 1) + "\nTotal,5.95,7.515,",
        "tmin tier text tmax\n" + each("{s} words {w} {e}"),
        "word\tstart\tend\n" + each("{w}\t{s}s\t{e}s\nword\tstart\tend"),
    ],
)
def test_tables_as_spreadsheets_and_tools_write_them(read, content):
    assert [stream.words for stream in read(content)] == [WORDS]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "word,start,end\n" + each("{w},{s},{e}"), "line 3: The row has 4 cell"),
        ("a.csv", "word,start,end\na,0,1\nb,soon,2", "line 3: The word 'b' has the times 'soon'"),
        ("a.csv", "word,start,end\na,nan,1", "line 2"),
        ("a.csv", "word,start,end\na,-1,1", "line 2"),
        ("a.csv", 'word,start,end\n"a,0,1\nb,1,2', "line 2: The quotes"),
        ("a.csv", "Wort,Anfang\na,0", "--column word=NAME --column start=NAME"),
        ("a.csv", "word,start,end\na,50,78\nb,78,104", "unit of the times is unclear"),
        ("a.wrd", "8000 12480 a\n12480 16640 b", "unit of the times is unclear"),
        ("a.srt", TEXTS["subtitles.srt"], "times for lines, not for words"),
        ("a.json", '{"segments": [{"start": 0, "end": 1, "text": "a"}]}', "word_timestamps=True"),
        ("a.TextGrid", TIMINGS["textgrid.long.TextGrid"][:-60], "cut short"),
        ("a.TextGrid", TIMINGS["textgrid.short.TextGrid"][:-12], "cut short"),
        ("a.TextGrid", TIMINGS["textgrid.long.TextGrid"].replace("= 0.5", "= -0.5"), "'-0.5' is negative"),
        ("a.txt", TEXTS["lines.txt"], "not timings in a format that can be recognised"),
        ("a.csv", "", "empty"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_says_why(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize("columns", [("Wort", "Anfang", "Ende"), (1, 2, 3)])
def test_columns_and_unit_from_the_command_line(tmp_path, columns):
    add_reading_arguments(parser := argparse.ArgumentParser())
    flags = [f"--column={role}={name}" for role, name in zip(("word", "start", "end"), columns, strict=True)]
    options = reading_options(parser.parse_args([*flags, "--unit=cs"]), "de")
    (stream,) = read_timings(write(tmp_path, "a.csv", "Wort,Anfang,Ende\nja,50,78\n"), options)
    assert stream.words == [("ja", 0.5, 0.78)]
    with pytest.raises(InputError, match="'strat' for --column"):
        reading_options(parser.parse_args(["--column=strat=1"]), None)


@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_thousands_are_told_from_decimals_by_the_rest_of_the_column(read, marks):
    rows = "so;998.5;999.25\nja;999.25;1,000\ntotal;1,000.125;1,001".translate(str.maketrans(",.", marks))
    words = [("so", 998.5, 999.25), ("ja", 999.25, 1000), ("total", 1000.125, 1001)]
    assert read(f"word;start;end\n{rows}")[0].words == words


def test_speakers_and_recordings_get_their_own_streams_and_drops_are_counted(read):
    rows = "x,A,eins,0\nx,B,ja,0.1\nx,A,[noise],0.2\nx,A,zwei,0.4\nx,A,42,\ny,A,drei,0\nx,B,<unk>.,1"
    assert [(s.recording, s.speaker, s.words) for s in read(f"file,speaker,word,onset\n{rows}")] == [
        ("x", "A", [("eins", 0, 0.4), ("zwei", 0.4, 0.4)]),
        ("x", "B", [("ja", 0.1, 0.1)]),
        ("y", "A", [("drei", 0, 0)]),
    ]
    assert read.tally.dropped == {"tags": 2, "words_without_times": 1}


def test_a_clock_that_restarts_draws_a_warning_until_its_column_is_named(read):
    content = "take,word,start\n1,so,0.1\n1,ja,0.4\n1,gut,9.5\n2,nein,0.2\n2,doch,0.5"
    assert len(read(content)) == 1 and "leap back" in read.tally.warnings[0]
    assert len(read(content, columns={"recording": "take"})) == 2 and not read.tally.warnings


def test_transcripts_on_separate_lines_are_separate_recordings(read):
    assert [stream.words for stream in read((TIMINGS["moshi.json"] + "\n") * 2, "a.jsonl")] == [WORDS, WORDS]


def test_records_of_another_language_are_dropped_and_counted(read):
    content = "\n".join(dumps({"language": code, "words": WORDS}) for code in ("zh", "zh_CN", "ko", None))
    assert [stream.language for stream in read(content)] == ["zh-Hans", "zh-Hans", "ko", "und"]
    assert [stream.language for stream in read(content, language="zh-TW")] == ["zh-Hant"] * 2
    assert read.tally.dropped == {"words_in_another_language": 10}


def test_a_contraction_is_one_word_with_the_times_of_its_parts(read):
    rows = [("1-2", "du", "_", "_"), ("1", "de", "ADP", "AlignBegin=10|AlignEnd=50")]
    rows += [
        ("2", "le", "DET", "AlignBegin=50|AlignEnd=90"),
        ("3", "#", "PUNCT", "AlignBegin=90|AlignEnd=99"),
    ]
    content = "\n".join(f"{n}\t{form}\t_\t{tag}\t_\t_\t_\t_\t_\t{misc}" for n, form, tag, misc in rows)
    assert read(content, "a.conllu")[0].words == [("du", 0.01, 0.09)]


def test_youtubes_rolling_cues_give_each_word_once(read):
    content = """WEBVTT

00:00:01.000 --> 00:00:02.000 align:start position:0%
 
&gt;&gt; no<00:00:01.400><c> no</c>

00:00:02.000 --> 00:00:02.010
&gt;&gt; no no
 

00:00:02.010 --> 00:00:03.000
&gt;&gt; no no
no

00:00:03.000 --> 00:00:03.010
no

00:00:03.010 --> 00:00:05.000
no
[Music]<00:00:04.000><c> it&#39;s</c><00:00:04.500><c> fine</c>
"""  # noqa: W293
    words = [("no", 1.0), ("no", 1.4), ("no", 2.01), ("it's", 4.0), ("fine", 4.5)]
    assert [word[:2] for word in read(content, "a.vtt")[0].words] == words


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_textgrids_written_by_praatio(tmp_path, form):
    said = [(1e-05, 0.3, 'a"b'), (0.5, 0.9, "12"), (0.9, 1.0, "hey!")]
    grid = textgrid.Textgrid()
    for name in ("Ann - phones", "Ann - words", "Bob - words"):
        grid.addTier(textgrid.IntervalTier(name, said, 0, 2))
    grid.save(str(path := tmp_path / "a.TextGrid"), form, includeBlankSpaces=True)
    words = [(text, start, end) for start, end, text in said]
    assert [(stream.speaker, stream.words) for stream in read_timings(path)] == [
        ("Ann", words),
        ("Bob", words),
    ]
    assert len(list(read_timings(path, ReadOptions(tier="ann - phones")))) == 1
    with pytest.raises(InputError, match=r"no tier 'x' among .*Bob - words"):
        list(read_timings(path, ReadOptions(tier="x")))


def test_a_folder_of_whisper_output_counts_each_recording_once(tmp_path):
    for stem in ("a", "more/a"):
        write(tmp_path, f"{stem}.json", TIMINGS["whisper.json"])
        write(tmp_path, f"{stem}.tsv", "start\tend\ttext\n500\t2375\tall of it\n")
        write(tmp_path, f"{stem}.srt", TEXTS["subtitles.srt"])
        write(tmp_path, f"{stem}.wav", b"RIFF\0\0\xff")
    write(tmp_path, "cover.png", b"\x89PNG\0\0\0\xff")
    found = read_timings([tmp_path, tmp_path / "more"], tally=(tally := Tally()))
    assert [(stream.recording, stream.words) for stream in found] == [("a", WORDS), ("more/a", WORDS)]
    assert tally.dropped == {"files_repeating_a_recording": 4, "files_not_recognised": 1}


def speech(onset_of, scale=1.0):
    draw, words, start = random.Random(1), [], 0.0
    for _ in range(40):
        line, seconds = ["a" * draw.randint(1, 9) for _ in range(8)], draw.uniform(2, 3)
        onsets = [round(scale * (start + seconds * onset_of(line, n, draw)), 3) for n in range(8)]
        words += [(word, onset, onset + 0.1) for word, onset in zip(line, onsets, strict=True)]
        start += seconds
    return json.dumps({"words": words})


def uneven(_, n, draw):
    return (n + draw.random() * 0.8) / 8


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (speech(uneven), None),
        (speech(uneven, 1000), "wrong unit"),
        (speech(uneven, 0.001), "wrong unit"),
        (speech(lambda _, n, __: n / 8), "interpolated"),
        (speech(lambda line, n, _: len("".join(line[:n])) / len("".join(line))), "interpolated"),
    ],
    ids=["real", "milliseconds", "divided twice", "by words", "by characters"],
)
def test_suspect_times_draw_a_warning(read, content, warning):
    read(content, "a.jsonl")
    assert [warning in message for message in read.tally.warnings] == ([True] if warning else [])


def test_of_the_kits_timings_only_the_suspect_corpus_draws_a_warning(kit):
    warned = []
    for path in sorted((kit / "timings").iterdir()):
        for _ in read_timings(path, tally=(tally := Tally())):
            pass
        warned += [path.stem] * len(tally.warnings)
    assert warned == ["pcm.naija"]


def test_a_corpus_loses_only_its_corrupt_lines_up_to_a_share(tmp_path, caplog):
    good = TIMINGS["native.jsonl"].encode()
    write(tmp_path, "a.jsonl", b'{"words": [["a", 0\n' + good * 198 + b'{"words": [["\xff", 0, 1]]}\n')
    keys = 'role = "timings"\noptions.charset = "utf-8"'
    (source,) = load_manifest(manifest(tmp_path, files='["a.jsonl"]', keys=keys))
    assert len(list(read_source(source, fetch(source), tally := Tally()))) == 198
    assert tally.dropped == {"corrupt_lines": 2} and "a.jsonl, line 200" in caplog.text
    with pytest.raises(InputError, match=r"line 1: .*1.0% of this corpus is corrupt.*max_corrupt_share"):
        list(read_source(source, fetch(source), Tally(), max_corrupt_share=0.005))


def test_a_corpus_loses_only_its_corrupt_files_up_to_a_share(tmp_path):
    for number, cut in enumerate([None, -40, None, None]):
        write(tmp_path, f"grids/{number}.TextGrid", TIMINGS["textgrid.long.TextGrid"][:cut])
    (source,) = load_manifest(manifest(tmp_path, files='["grids"]', keys='role = "timings"'))
    assert len(list(read_source(source, fetch(source), tally := Tally(), 0.25))) == 3
    assert tally.dropped == {"corrupt_files": 1}
    with pytest.raises(InputError, match=r"1.TextGrid.*25.0%"):
        list(read_source(source, fetch(source), Tally()))


def test_a_tag_of_several_timed_words_goes_within_a_sentence_too(read):
    written = "(upbeat music) I told (censored name) so [MUSIC PLAYING] then"
    rows = "".join(f"{word},{at},{at + 0.5}\n" for at, word in enumerate(written.split()))
    (stream,) = read("word,start,end\n" + rows)
    assert [text for text, _, _ in stream.words] == ["I", "told", "so", "then"]
