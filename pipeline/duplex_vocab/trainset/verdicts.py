"""What became of each recording and why, and the totals of a training set."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from duplex_vocab.trainset.trainers import Proof

Verdict = Literal["kept", "repaired", "trimmed", "left_out"]


class Reason(NamedTuple):
    phrase: str
    # What a user can do about it.
    advice: str


# The keys are saved in summary.json.
REASONS = {
    "speech_without_words": Reason(
        "speech without words", "Complete the transcripts, or give a larger Whisper with --model."
    ),
    "words_without_speech": Reason(
        "words without speech", "Check that the timings or transcripts are of this audio, and all of it."
    ),
    "wrong_words": Reason(
        "the transcript does not fit the sound",
        "Listen to these stretches. If whole transcripts are wrong, check that each has its audio's stem.",
    ),
    "wrong_times": Reason("words at the wrong times", "Check the clock of the timings or subtitles."),
    "loop": Reason("a recogniser repeated itself", "Transcribe these recordings again."),
    "wrong_channel": Reason("words on the wrong channel", "Check the labels. Channels count from 1."),
    "second_speaker": Reason(
        "a second speaker on Moshi's channel", "If the labels are of one person, give them one name."
    ),
    "echo": Reason("echo of the other speaker", "Record each speaker with a headset."),
    "split_by_turns": Reason("mono, split by its turns", "Listen to a few turns on the page."),
    "overlap_in_mono": Reason(
        "mono in which no one speaker has the turn", "Correct the turns, or give a channel for each speaker."
    ),
    "dead_channel": Reason(
        "the sound drops out",
        "Replace the audio with a whole copy. If one channel is meant to be silent, give --one-speaker.",
    ),
    "over_loss_limit": Reason("over the loss limit", "Leave out --within-limit, or raise --loss-limit."),
    "too_many_tokens": Reason(
        "more tokens than frames", "Check that entries are single words, or grow a larger vocabulary."
    ),
    "no_voice_prompt": Reason(
        "too little clean speech for a voice prompt", "A speaker needs 5 s in which the other is silent."
    ),
    "too_little_left": Reason("too little is left", "Mend the other faults of these recordings."),
    "no_main_speaker": Reason("Moshi's channel has no word", "Check the audio, and --main-channel."),
    "mono": Reason(
        "mono, without the turns of two speakers",
        "Label the speakers in the transcript, or put a .rttm beside the audio. "
        "If only one person speaks, give --one-speaker.",
    ),
    "other_language": Reason(
        "another language",
        "Check --language, or remove these recordings. If Whisper mistakes your language, give --heard-as.",
    ),
    "copy": Reason("a copy of another recording", "Remove the copies."),
    "unreadable": Reason("unreadable", "Mend each fault that recordings.csv names, or remove the file."),
    "asked": Reason("listed in --leave-out", "Take them off that list to train on them."),
}


@dataclass
class Row:
    """A line of recordings.csv. A figure that was not measured is None."""

    recording: str
    verdict: Verdict
    # In plain words, the gravest first, with any detail. Empty for a recording that was kept as it came.
    reason: str = ""
    # "train", "eval", or empty.
    split: str = ""
    # "given", "aligned" or "transcribed": how most of its words were had.
    words_from: str = ""
    seconds: float = 0
    seconds_kept: float = 0
    parts: int = 0
    # The share of Moshi's speech that has words, after repair and before any cut.
    speech_with_words: float | None = None
    # The share of all speech in which both speak.
    overlap: float | None = None
    # The aligner's, before repair: 0 where the words fit their sound, and 1 for another call's.
    mismatch: float | None = None
    tokens: int = 0
    tokens_lost: int = 0


@dataclass
class Excerpt:
    """A few seconds of a recording to listen to. Its words' times count from its start."""

    recording: str
    # What was found here, in plain words. Empty for one of the random sample of sound stretches.
    reason: str
    # Whether the stretch is in the training set.
    is_kept: bool
    start_s: float
    seconds: float
    # A stereo FLAC with Moshi on the left.
    audio: Path
    # Text, start, end, and whether Moshi says it.
    words: list[tuple[str, float, float, bool]]
    # The token of each 80 ms frame, and "" for padding. Empty where the stretch is left out.
    frames: list[str]
    # The faulty part.
    stretch: tuple[float, float] | None = None


@dataclass
class TrainingFacts:
    """Saved in summary.json, so a new field needs a default, and none may name a recording."""

    proof: Proof
    # Whether the checkpoint was grafted too.
    checkpoint: bool = False
    # Recordings and seconds of audio, by "train" and "eval". With both channels, the seconds count twice.
    recordings: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    chunks: dict[str, int] = field(default_factory=dict)
    linked_files: int = 0
    transcribed_words: int = 0
    # Words over their loss limit that fit their sound, and were kept.
    doubtful_words: int = 0
    # Of echo on Moshi's channel.
    silenced_seconds: float = 0
    dropped: dict[str, int] = field(default_factory=dict)
    # Recordings by verdict. Empty in a summary from before the check, as are the figures below.
    verdicts: dict[str, int] = field(default_factory=dict)
    # Each recording counts once, so the seconds found are those kept and those left out.
    seconds_found: float = 0
    seconds_kept: float = 0
    # By the keys of REASONS.
    seconds_left_out: dict[str, float] = field(default_factory=dict)
    seconds_repaired: dict[str, float] = field(default_factory=dict)
    recordings_by_reason: dict[str, int] = field(default_factory=dict)
    # Whether the folder's earlier tokenizer was kept, and whether --fresh-vocabulary would now pay.
    vocabulary_kept: bool = False
    vocabulary_outgrown: bool = False
    # How many words the corpus had when the tokenizer was made.
    vocabulary_words: int = 0
    # Whether some text encodes to the ids of PAD or EPAD.
    reads_as_padding: bool = False
    trainer: str = "kyutai"
    mimi_name: str | None = None
    # The command's options but --out, with placeholders for paths and free text.
    options: list[str] = field(default_factory=list)
