import pytest

from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.turns import split_turns


@pytest.mark.parametrize(
    ("text", "turns"),
    [
        ("Agent: hello there", [("Agent", "hello there")]),
        (
            "Ana: at 10:30.\r\n\r\nDr. Li Wei: Note: late",
            [("Ana", "at 10:30."), ("Dr. Li Wei", "Note: late")],
        ),
        (
            "Ana: one\ntwo\nNote: three\nfour\nAna: five",
            [("Ana", "one two Note: three four"), ("Ana", "five")],
        ),
        (
            "Agent: Hi. Customer: Hello? Agent: Yes",
            [("Agent", "Hi."), ("Customer", "Hello?"), ("Agent", "Yes")],
        ),
        ("[00:01] Speaker 1: a\nSpeaker 2 (00:05): b", [("Speaker 1", "a"), ("Speaker 2", "b")]),
        ("[SPEAKER_00]: a\n**Mia:** b", [("SPEAKER_00", "a"), ("Mia", "b")]),
        ("客服：你好\n顾客：喂", [("客服", "你好"), ("顾客", "喂")]),
        ("एजेंट: नमस्ते\nग्राहक: जी", [("एजेंट", "नमस्ते"), ("ग्राहक", "जी")]),
        (
            "상담원 A: 네\n고객:\n여보세요\n고객: 네",
            [("상담원 A", "네"), ("고객", "여보세요"), ("고객", "네")],
        ),
        ("Call 7\nA: yes\nB:\nA: no", [("A", "yes"), ("A", "no")]),
    ],
)
def test_labels_are_speakers(text, turns):
    assert [(turn.speaker, turn.text) for turn in split_turns(text, Tally())] == turns


@pytest.mark.parametrize(
    "text",
    [
        "Remember: the door is red.",
        "He said: go.\nHe said: stay.",
        "他说：走吧。",
        "At 10:30 we left.\nAt 10:45 we came.",
        "One.\nTwo.\nThree.\nFour.\nFive.\nNote: six.\nNote: seven.",
    ],
)
def test_a_colon_in_prose_is_punctuation(text):
    tally = Tally()
    assert [(turn.speaker, turn.text) for turn in split_turns(text, tally)] == [
        (None, " ".join(text.split()))
    ]
    assert not tally.dropped


@pytest.mark.parametrize(
    ("title", "layout", "ending"),
    [
        ("", "【{name}】{said}\n", ""),
        ("", "{name}「{said}」\n", ""),
        ("", "000{at} 0000{at}.100-0000{at}.900 {name}:\n{said}\n", ""),
        (
            "会議\n田中 文字起こしを開始しました\n",
            "{name}   0:0{at}\n{said}\n",
            "田中 文字起こしを停止しました",
        ),
    ],
)
def test_japanese_names_and_notices_are_no_words(title, layout, ending):
    turns = [("田中", "もしもし"), ("佐藤", "はい"), ("田中", "元気ですか"), ("佐藤", "ええ")]
    text = "".join(layout.format(at=at, name=name, said=said) for at, (name, said) in enumerate(turns))
    found = split_turns(title + text + ending, Tally())
    assert [(turn.speaker, turn.text.strip("「」")) for turn in found] == turns
