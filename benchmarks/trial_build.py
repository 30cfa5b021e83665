"""A one-language build without the store, for benchmarks that need hundreds of them."""

import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.cuts import CutCounter, Cuts
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.language_data import LanguageData
from duplex_vocab.measure.prepared import Prepared, TimingSettings, prepare
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import SplitSettings
from duplex_vocab.measure.word_table import WordTable
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import strip_punctuation
from duplex_vocab.vocab.base import donor_strings, merge, read_donor, stand_in_model
from duplex_vocab.vocab.characters import character_tokens, spelling_characters
from duplex_vocab.vocab.lattice import Texts, marked, occurrences
from duplex_vocab.vocab.scores import ScoreSettings, TrainingText, is_live, live_trie, score_tokens
from duplex_vocab.vocab.tokenizer_files import tokenizer_json
from duplex_vocab.vocab.vocabulary import Token
from kit_speech import qwen3

FOLDS = range(5)


@cache
def full_base(code: str) -> list[Token]:
    """Qwen3's tokens behind the stand-in base, and the language's tier 1."""
    donor = donor_strings(read_donor(qwen3()), Counter())
    tokens = merge(stand_in_model(donor), donor)
    pieces = [token.piece for token in tokens]
    new = character_tokens(resolve_language(code), set(pieces))
    return tokens + [Token(piece, origin="character") for piece in new + spelling_characters(pieces + new)]


def base_for(prepared: Prepared, *others: WordTable) -> list[Token]:
    """The base without tokens that occur in no word: they change no figure, and are slow to write."""
    tokens = full_base(prepared.language.code)
    if prepared.language.unspaced:
        return tokens
    trie = live_trie(tokens)
    words = [word for table in (prepared.table, prepared.text, *others) for word in table.words]
    words += list(map(strip_punctuation, words))
    found = occurrences(Texts.of([marked(word) for word in words]), np.ones(len(words)), trie)
    return [
        token
        for token in tokens
        if not is_live(token) or len(token.piece) <= 2 or found[trie.numbers[token.piece]]
    ]


def prepare_fold(code: str, streams: list, lines: list, fold: int, fit=None, **timings) -> Prepared:
    settings = Rule(), SplitSettings(fold=fold), TimingSettings(**timings)
    return prepare(resolve_language(code), LanguageData(streams, lines), *settings, Tally(), fit)


def exported(base: list[Token], additions: list, text: TrainingText, method: str = "recipe") -> Encoder:
    """Score by EM, write tokenizer.json, and load it back."""
    tokens = base + [Token(piece, origin=origin) for piece, origin in additions]
    settings = ScoreSettings()
    tokens, _ = score_tokens(tokens, [text], [], settings.iterations, settings.first_penalty(method))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tokenizer.json")
        path.write_text(tokenizer_json(tokens), encoding="utf-8")
        return load_encoder(path)


def cuts_of(encoder: Encoder, table: WordTable) -> dict[str, Cuts]:
    counters = {objective: CutCounter(table, objective, "running") for objective in ("cut", "raw")}
    return {
        objective: counter.count(encoder.token_starts(counter).tokens)
        for objective, counter in counters.items()
    }


def pooled(parts: list[Cuts]) -> Cuts:
    return Cuts(sum(part.words for part in parts), sum(part.cut for part in parts))
