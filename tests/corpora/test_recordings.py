"""Recordings with their transcripts, as labs have them."""

import json
import pickle
import unicodedata
from pathlib import Path

import pytest

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import list_recordings, read_recording, read_text, read_timings
from duplex_vocab.corpora.recordings import name_finder
from support.corpus_samples import LOW, write
from support.misreads import CASES, as_srt
from support.transcripts import (
    KALDI,
    MONO,
    SAID,
    SPANS,
    STEREO,
    TURNS,
    WITH_SPANS,
    WITH_STARTS,
    WITHOUT_TIMES,
    each,
    write_all,
)

LAYOUTS = [(kind, name) for kind in (WITH_SPANS, WITH_STARTS, WITHOUT_TIMES) for name in kind]
OPTIONS = ReadOptions(language="en", transcribe=True)


def read(path):
    """The recordings, which draw no warning."""
    listed = pickle.loads(pickle.dumps(list_recordings(path, OPTIONS, tally := Tally())))
    recordings = [read_recording(recording, OPTIONS, tally) for recording in listed]
    assert not tally.warnings
    return recordings


def turns(folder, name, content):
    (recording,) = read(write_all(folder, {"call.wav": STEREO, f"call{Path(name).suffix}": content}))
    return recording.segments


def facts(segments):
    return [(each.text, each.start_s, each.end_s, each.channel) for each in segments]


ON_TWO_CHANNELS = [(text, start, end, at % 2) for at, (_, start, end, text) in enumerate(TURNS)]


@pytest.mark.parametrize(("kind", "name"), LAYOUTS, ids=[name for _, name in LAYOUTS])
def test_a_layout_gives_its_words_speakers_and_times_however_it_is_saved(tmp_path, kind, name):
    found = turns(tmp_path, name, kind[name])
    assert [turn.text for turn in found] == SAID
    first, second, *others = (turn.speaker for turn in found)
    assert first and second and first != second and others == [first, second]
    if kind is WITH_SPANS:
        assert [(turn.start_s, turn.end_s) for turn in found] == SPANS
    elif kind is WITH_STARTS:
        assert all(
            0 <= start - turn.start_s < 1 and turn.end_s >= end
            for turn, (start, end) in zip(found, SPANS, strict=True)
        )
    else:
        assert {turn.start_s for turn in found} == {None}
    saved = unicodedata.normalize("NFD", f"\n{kind[name]}\n\n").replace("\n", "\r\n").encode("utf-16")
    assert turns(tmp_path, name, saved) == found


@pytest.mark.parametrize("name", ["fisher.txt", "magicdata.txt", "zoom.vtt", "talkbank.cha", "elan.eaf"])
def test_as_text_a_transcript_has_only_its_words(tmp_path, name):
    assert [line.text for line in read_text(write(tmp_path, name, WITH_SPANS[name]))] == SAID


@pytest.mark.parametrize(
    "lines",
    [
        ["A casa é azul", "O gato dorme"],
        ["The kettle is on", "We like the tea", "The cups are here", "We know"],
        ["Bring cups", "Pour tea"] * 4,
        ["I know", "You do", "I did", "You said so"],
        ["We meet at 10:30", "Yes", "From 9 10 people came", "It costs 2.50 or 3.20", "No"],
    ],
)
def test_speech_that_looks_like_a_label_or_a_time_stays(tmp_path, lines):
    for name, content in {
        "a.srt": as_srt([(line, at, at + 0.9) for at, line in enumerate(lines)]),
        "b.txt": "\n".join(f"{at}.1 {at}.9 {line}" for at, line in enumerate(lines)),
        "c.txt": "\n".join(lines),
        "d.txt": "\n".join(f"Speaker {at % 2}  0:0{at}\n{line}" for at, line in enumerate(lines)),
    }.items():
        assert " ".join(turn.text for turn in turns(tmp_path / name, name, content)) == " ".join(lines), name


@pytest.mark.parametrize("mistyped", ["4.5x\t6.4", "6.4\t4.5", "\t6.4"])
def test_a_mistyped_time_costs_only_its_turn_its_times(tmp_path, mistyped):
    found = turns(tmp_path, "a.txt", each("{s}\t{e}\t{A}\t{w}").replace("4.5\t6.4", mistyped))
    assert [turn.text for turn in found] == SAID
    assert [(turn.start_s, turn.end_s) for turn in found] == [*SPANS[:2], (4.1, 6.8), SPANS[3]]


def test_laughed_and_broken_words_are_words(tmp_path):
    (turn,) = turns(tmp_path, "a.txt", "th[ey]- they [laughter-won] [laughter]")
    assert turn.text == "th- they won"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.docx", b"PK", "cannot be read from a .docx"),
        ("bad.trs", "<Trans/>", "cannot be read from a .trs"),
        ("bad.txt", "crème".encode("cp1252"), "--charset"),
        ("bad.srt", "just words", "no subtitle cues"),
        ("bad.cha", "@Begin\nA: hello", "line 2: The line is not CHAT"),
        ("bad.eaf", WITH_SPANS["elan.eaf"][:-30], "Not valid XML"),
        ("bad.json", '{"a": {"b": {"text": "hello"}}}', "layout is not known"),
        ("bad.csv", each("{first},{s},{e}", head="speaker,start,end\n"), "--column text=NAME"),
        ("bad.rttm", "hello", "line 1: The line is not an RTTM turn"),
        ("bad.txt", "привет всем вам", "not in the script of en"),
    ],
)
def test_a_transcript_that_cannot_be_read_is_an_error_of_its_recording_alone(tmp_path, name, content, cause):
    write_all(tmp_path, {"bad.wav": LOW, name: content, "good.wav": LOW, "good.txt": "hello"})
    bad, good = list_recordings(tmp_path, OPTIONS, Tally())
    with pytest.raises(InputError, match=f"{name}.*{cause}|{cause}") as caught:
        read_recording(bad, OPTIONS, Tally())
    assert Path(caught.value.path).name == name
    assert read_recording(good, OPTIONS, Tally()).segments[0].text == "hello"


def test_names_match_in_any_normal_form_and_with_what_services_add(tmp_path):
    files = {unicodedata.normalize("NFD", "café.wav"): LOW, "café.txt": "one", "GMT.wav": LOW}
    files |= {"GMT.transcript.vtt": WITH_SPANS["zoom.vtt"], "quiet.wav": LOW, "quiet.json": '{"rate": 8000}'}
    found = {recording.name: len(recording.segments) for recording in read(write_all(tmp_path, files))}
    assert found == {"café": 1, "GMT": 4, "quiet": 0}


@pytest.mark.parametrize(
    "sides", [("call_A", "call_B"), ("call-in", "call-out"), ("agent/call", "caller/call")]
)
def test_a_file_for_each_side_is_one_recording(tmp_path, sides):
    for at, side in enumerate(sides):
        write_all(
            tmp_path, {f"{side}.wav": MONO, f"{side}.txt": "\n".join(each("{s} {e} {w}").split("\n")[at::2])}
        )
    (recording,) = read(tmp_path)
    assert (recording.name, facts(recording.segments)) == ("call", ON_TWO_CHANNELS)
    assert recording.load_audio(4000).shape == (2, 36_000)


def test_sides_of_different_lengths_stay_apart_and_are_told_of(tmp_path):
    write_all(tmp_path, {"call_A.wav": MONO, "call_B.wav": LOW})
    assert len(list_recordings(tmp_path, OPTIONS, tally := Tally())) == 2
    assert "differ in length" in tally.warnings[0]


def test_a_diarizers_turns_come_with_their_recording(tmp_path):
    rttm = each("SPEAKER call 1 {s} {d} <NA> <NA> {name} <NA> <NA>")
    (recording,) = read(write_all(tmp_path, {"call.wav": MONO, "rttm/call.rttm": rttm}))
    assert [(turn.speaker, turn.start_s, turn.end_s) for turn in recording.turns] == [
        turn[:3] for turn in TURNS
    ]


def test_a_table_of_transcripts_finds_its_audio_or_says_so(tmp_path):
    files = {"metadata.csv": "file_name,text\n/old/a.wav,one\n", "wavs/a.wav": LOW, "wavs/b.wav": LOW}
    assert [len(recording.segments) for recording in read(write_all(tmp_path, files))] == [1, 0]
    (tmp_path / "wavs/a.wav").rename(tmp_path / "wavs/c.wav")
    list_recordings(tmp_path, OPTIONS, tally := Tally())
    assert "names audio that is not there" in tally.warnings[0]


def test_a_kaldi_folder_gives_both_sides_of_a_call(tmp_path):
    (recording,) = read(write_all(tmp_path, KALDI))
    assert (recording.name, facts(recording.segments)) == ("call", ON_TWO_CHANNELS)
    assert [line.text for line in read_text(tmp_path / "data")] == SAID
    (tmp_path / "data/wav.scp").unlink()
    with pytest.raises(InputError, match=r"no wav\.scp"):
        read(tmp_path)


@pytest.mark.parametrize(
    "command",
    ["touch {mark} && cat call.wav", "sox call.wav -t wav - speed 1.1", "cat call.wav | tee {mark}"],
)
def test_no_command_of_a_list_is_run(tmp_path, command):
    command = command.format(mark=(mark := tmp_path / "ran"))
    source = {"id": "call", "sources": [{"type": "command", "channels": [0], "source": command}]}
    for name, content in {"wav.scp": f"call {command} |", "recordings.jsonl": json.dumps(source)}.items():
        folder = write_all(tmp_path / name[:3], {"call.wav": MONO, name: content})
        (recording,) = list_recordings(folder, OPTIONS, Tally())
        with pytest.raises(InputError, match="never run"):
            read_recording(recording, OPTIONS, Tally())
    assert not mark.exists()


def test_switchboards_own_files_are_sent_to_lhotse(tmp_path):
    write_all(
        tmp_path, {"sw02001.wav": STEREO, "sw2001A-ms98-a-trans.text": "sw2001A-ms98-a-0001 0.0 1.0 hi"}
    )
    for reader in (read, read_text, read_timings):
        with pytest.raises(InputError, match="lhotse prepare switchboard"):
            list(reader(tmp_path))


@pytest.mark.parametrize(
    "names", ["recordings supervisions", "cuts", "windows", "trimmed", "padded", "sides"]
)
def test_manifests_that_lhotse_wrote(tmp_path, names):
    """They are made by cases/lhotse/write.py."""
    files = {
        f"manifests/{name}.jsonl": (CASES / f"lhotse/{name}.jsonl").read_bytes() for name in names.split()
    }
    audio = (
        {"audio/left.wav": MONO, "audio/right.wav": MONO} if names == "sides" else {"audio/call.wav": STEREO}
    )
    write_all(tmp_path, files | audio)
    for path in (tmp_path, tmp_path / "manifests", tmp_path / next(iter(files))):
        (recording,) = read(path)
        assert (recording.name, facts(recording.segments)) == ("call", ON_TWO_CHANNELS)
        assert recording.load_audio(4000).shape == (2, 36_000)


@pytest.mark.parametrize("name", ["supervisions", "cuts", "windows", "trimmed", "mixed"])
def test_word_times_that_lhotse_wrote_count_once(name):
    streams = list(read_timings(CASES / f"lhotse/{name}.jsonl"))
    late = 1.5 if name == "mixed" else 0
    assert [[word[0] for word in stream.words] for stream in streams] == [
        " ".join(SAID[at::2]).split() for at in (0, 1)
    ]
    assert [(stream.speaker, stream.words[0][1]) for stream in streams] == [
        ("Ann Lée", 0.5),
        ("Bo Ek", 2.8 + late),
    ]
    assert [(each.recording, each.extra["channel"]) for each in streams] == [
        (streams[0].recording, at) for at in (1, 2)
    ]


@pytest.mark.parametrize(("name", "cause"), [("faster", "changed by 'Speed'"), ("mixed", "mix of several")])
def test_audio_that_only_lhotse_can_make_is_refused(tmp_path, name, cause):
    write_all(
        tmp_path, {"audio/call.wav": STEREO, "cuts.jsonl": (CASES / f"lhotse/{name}.jsonl").read_bytes()}
    )
    with pytest.raises(InputError, match=cause):
        read_recording(list_recordings(tmp_path, OPTIONS, Tally())[0], OPTIONS, Tally())


@pytest.mark.parametrize(
    "name", ["fisher.txt", "zoom.vtt", "talkbank.cha", "praat.TextGrid", "elan.eaf", "call.stm", "chime.json"]
)
def test_transcripts_obey_the_limits(tmp_path, monkeypatch, name):
    monkeypatch.setattr(size_limits, "DOCUMENT_CHARACTERS", 100)
    with pytest.raises(InputError, match="over 100 bytes"):
        turns(tmp_path, name, WITH_SPANS[name])


def test_the_marks_of_callhome_are_no_words(tmp_path):
    text = "0.1 0.5 A: #oh yes# it is +thuh+. [[distortion]]\n0.6 0.9 B: C# or C++ @@ #news\n"
    assert [each.text for each in turns(tmp_path, "a.txt", text)] == ["oh yes it is thuh.", "C# or C++ #news"]


@pytest.mark.parametrize(
    ("first", "second", "times"),
    [
        ("0:0:0.80 --> 0:0:0.520", "0:0:1.0 --> 0:0:1.90", [(0.08, 0.52), (1, 1.09)]),
        ("0:0:0.2 --> 0:0:0.525", "0:0:1.0 --> 0:0:1.9", [(0.2, 0.525), (1, 1.9)]),
    ],
)
def test_teams_does_not_pad_its_milliseconds(tmp_path, first, second, times):
    found = turns(tmp_path, "a.vtt", f"WEBVTT\n\n{first}\n<v Ann>hello</v>\n\n{second}\n<v Bo>yes</v>\n")
    assert [(each.start_s, each.end_s) for each in found] == times


def test_a_first_turn_without_a_label_is_no_title(tmp_path):
    labelled = "Bob: Fine.\nAnn: Tomorrow?\nBob: Yes.\n"
    assert turns(tmp_path, "call.txt", f"How are you?\n{labelled}")[0].text == "How are you?"
    assert turns(tmp_path, "call.txt", f"Recorded on 3 May.\n{labelled}")[0].text == "Fine."


def test_a_time_on_a_line_of_its_own_begins_a_paragraph(tmp_path):
    found = turns(
        tmp_path, "call.txt", "Ann  0:00\nHello.\n\n0:03\nAnyone?\n\nBo  0:05\nYes.\n\nAnn  0:07\nGood."
    )
    assert [(turn.start_s, turn.text) for turn in found][:2] == [(0, "Hello."), (3, "Anyone?")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ctm", "call 1 0.1 0.3 hello\nother 1 0.2 0.3 goodbye\ncall 1 0.4 0.3 there\n"),
        ("a.csv", "file,start,end,text\nC:\\x\\call.wav,0.1,0.7,hello there\nother.wav,0.2,0.5,good bye\n"),
        ("a.stm", "other 1 Bo 0.2 0.5 good bye\ncall 2 Ann 0.1 0.7 hello there\n"),
    ],
)
def test_a_transcript_of_a_whole_corpus_gives_a_recording_only_its_own_words(tmp_path, name, content):
    assert facts(turns(tmp_path, name, content)) == [("hello there", 0.1, 0.7, None)]


def test_a_table_may_name_a_clip_for_each_turn_and_its_speakers_in_another_language(tmp_path):
    found = turns(tmp_path, "a.csv", "file;Sprecher;text\n1.wav;Ann;hello there\n2.wav;Bo;good bye\n")
    assert [(each.speaker, each.text) for each in found] == [("Ann", "hello there"), ("Bo", "good bye")]


@pytest.mark.parametrize("labels", [("A: ", "B: "), ("", "")])
def test_a_comment_in_double_brackets_is_no_word(tmp_path, labels):
    found = turns(tmp_path, "a.txt", "{}oh ((lacht kurz)) yes\n{}no ((coughs))\n".format(*labels))
    assert " ".join(each.text for each in found) == "oh yes no"


def corpus_sheet(header, other, own):
    rows = [
        (other, 0.1, "good bye"),
        (other, 0.8, "so long"),
        (own, 0.1, "hello there"),
        (own, 0.8, "oh yes"),
    ]
    return f"{header};start;text\n" + "".join(f"{name};{start};{text}\n" for name, start, text in rows)


@pytest.mark.parametrize(
    ("header", "other", "own"),
    [
        ("file", "B.WAV", "CALL.WAV"),
        ("Datei", "b.wav", "call.wav"),
        ("file", "Call", "call"),
        ("file", "b_A", "call_A"),
    ],
)
def test_a_sheet_names_its_recordings_in_any_case_and_language(tmp_path, header, other, own):
    found = turns(tmp_path, "a.csv", corpus_sheet(header, other, own))
    assert [each.text for each in found] == ["hello there", "oh yes"]


def test_a_sheet_of_other_recordings_only_is_refused(tmp_path):
    with pytest.raises(InputError, match="none is named like it"):
        turns(tmp_path, "a.csv", corpus_sheet("file", "b.wav", "call_2.wav"))


def test_a_transcripts_column_of_recordings_can_be_named(tmp_path):
    folder = write_all(tmp_path, {"call.wav": STEREO, "call.csv": corpus_sheet("Band", "b", "call")})
    options, tally = ReadOptions(language="en", columns={"recording": "Band"}), Tally()
    (listed,) = list_recordings(folder, options, tally)
    assert [each.text for each in read_recording(listed, options, tally).segments] == [
        "hello there",
        "oh yes",
    ]
    assert not tally.warnings


@pytest.mark.parametrize(
    ("name", "layout"),
    [("a.txt", "{1}: {2}\n"), ("a.stm", "call 1 {1} 0.{0} 0.9 {2}\n"), ("a.tsv", "0.{0}\t0.9\t{1}\t{2}\n")],
)
def test_the_marks_of_conversation_analysis_go_and_overlapping_words_stay(tmp_path, name, layout):
    said = [
        ("A", "°hh well (.) so::: (0.5) it [was late]"),
        ("B", "[oh yes] (--) ((coughs)) and=then"),
        ("A", "<<laughing> we le:ft> °softly° >so fast< <very slow> <unk>"),
        ("B", "[noise] ↑right"),
    ]
    rows = "".join(layout.format(at, *turn) for at, turn in enumerate(said))
    found = turns(tmp_path, name, "start\tend\tspeaker\ttext\n" * (name == "a.tsv") + rows)
    expected = ["well so it was late", "oh yes and then", "we left softly so fast very slow", "right"]
    assert [each.text for each in found] == expected


def test_a_file_is_found_in_any_letter_case_but_its_own_comes_first(tmp_path):
    folder = write_all(tmp_path, dict.fromkeys(("r01.wav", "x/take.wav", "x/Take.flac"), STEREO))
    recordings = list_recordings(folder, OPTIONS, Tally())
    find = name_finder(recordings)
    assert find("R01.WAV") == find("C:\\calls\\r01.mp3") == {"r01"}
    assert (find("take"), find("Take"), len(find("TAKE"))) == ({"x/take~2"}, {"x/Take"}, 2)


def test_a_column_by_name_among_columns_by_position_must_exist(tmp_path):
    path = write(tmp_path, "a.tsv", "0.1\t0.2\thello\n0.5\t0.7\tthere\n")
    with pytest.raises(InputError, match="Found no columns"):
        list(read_timings(path, ReadOptions(columns={"word": 3, "start": 1, "end": "stop"})))
