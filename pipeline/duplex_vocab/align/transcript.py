"""A transcript as words, and as the tokens that Whisper is forced through.

Words are never read back from tokens, where a character may be split: tokens are tied to them by byte offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import regex
from whisper.tokenizer import get_tokenizer

from duplex_vocab.align.checkpoint import Checkpoint
from duplex_vocab.records import Segment
from duplex_vocab.text.breaks import split_runs
from duplex_vocab.text.languages import Language
from duplex_vocab.text.normalize import nfc

_POSITIONS = 448
# From a word's first letter or digit to its last, with that one's marks.
_SOUNDED = regex.compile(r"(?s)[\p{L}\p{N}](?:.*[\p{L}\p{N}])?\p{M}*")

Indices = npt.NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Entry:
    """A word with its punctuation, or punctuation that stood alone."""

    text: str
    after_space: bool
    speaker: str | None = None

    @property
    def sounded(self) -> tuple[int, int]:
        """The span of characters that is spoken; empty for punctuation."""
        found = _SOUNDED.search(self.text)
        return found.span() if found else (0, 0)


def split_entries(segment: Segment, language: Language) -> list[Entry]:
    return [
        Entry(text, index == 0, segment.speaker)
        for run in split_runs(nfc(segment.text), language)
        for index, text in enumerate(run)
    ]


@dataclass(frozen=True)
class Subwords:
    """The text in Whisper's usual tokens."""

    ids: list[int]
    # Each token's first byte, then the text's length.
    offsets: Indices
    # For each entry: its first byte, counting the space before it, and the byte after its last letter.
    spans: Indices


class Speller:
    """Spells the transcripts of one language for one model."""

    def __init__(self, checkpoint: Checkpoint, language: Language) -> None:
        tokenizer = get_tokenizer(
            checkpoint.multilingual,
            num_languages=checkpoint.language_count,
            language=checkpoint.language_code(language),
            task="transcribe",
        )
        self.encoding = tokenizer.encoding
        self.language = language
        self.prompt: list[int] = [*tokenizer.sot_sequence, tokenizer.no_timestamps]
        self.end: int = tokenizer.eot
        self.room = _POSITIONS - len(self.prompt) - 1

    def subwords(self, entries: Sequence[Entry]) -> Subwords:
        text, spans = bytearray(), []
        for entry in entries:
            first = len(text)
            if entry.after_space and (text or not self.language.unspaced):
                text += b" "
            spans.append((first, len(text) + len(entry.text[: entry.sounded[1]].encode())))
            text += entry.text.encode()
        # "Ordinary": a literal <|endoftext|> in a subtitle stays text.
        ids = self.encoding.encode_ordinary(text.decode())
        lengths = [len(token) for token in self.encoding.decode_tokens_bytes(ids)]
        return Subwords(ids, np.cumsum([0, *lengths]), np.array(spans, dtype=np.int64).reshape(-1, 2))
