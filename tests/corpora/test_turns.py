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
