"""An extension by a language's standard characters alone, for when there is too little to grow on."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from duplex_vocab.config import Config
from duplex_vocab.core.tally import log
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.report.assemble import assemble
from duplex_vocab.report.extension import extension_facts, extension_run
from duplex_vocab.report.render import write_report
from duplex_vocab.report.summary import SavedReport
from duplex_vocab.text.languages import Language
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.characters import character_tokens, reserved_tokens, with_reserved_scores
from duplex_vocab.vocab.pruning import is_cjk_word_start
from duplex_vocab.vocab.scores import rounded
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram, write_extended
from duplex_vocab.vocab.vocabulary import Token


def required_tokens(
    base: UnigramBase, language: Language, config: Config, words: Iterable[str] = ()
) -> list[Token]:
    """The standard characters and the reserved strings, which no extension is without."""
    taken, starts = {token.piece for token in base.tokens}, {WORD_START + word[:1] for word in words}
    pieces = [
        piece
        for piece in character_tokens(language, taken)
        # ▁0 to ▁9 would change other languages' numbers, and most Han never begins a word.
        if base.can_be_token(piece)
        and not (piece[0] == WORD_START and piece[1:].isdigit() and piece[1:].isascii())
        and (piece in starts or not is_cjk_word_start(piece))
    ]
    tokens = [Token(piece, origin="character") for piece in pieces]
    tokens += reserved_tokens(config.tokens.reserve, {*taken, *pieces})
    score = float(rounded(np.min([token.score for token in base.tokens if token.kind == "text"])))
    return with_reserved_scores([token._replace(score=score, languages=(language.code,)) for token in tokens])


def extend_by_characters(
    tokenizer: str, files: LanguageFiles, config: Config, words: Iterable[str], out: Path
) -> None:
    """Write tokenizer/ and report/, as `extend` does. Nothing is held out, so the report has no cut rate."""
    base, language = load_unigram(tokenizer), files.language
    added = required_tokens(base, language, config, words)
    vocabulary = write_extended(base, added, language.code, out / "tokenizer", {})
    facts = extension_facts(base, vocabulary, len(added), len(added), None, pruning=None)
    warning = (
        f"There is too little speech to grow on, so only the characters of {language.name} were added. "
        "Give more recordings, or spoken text with --text."
    )
    log.warning(warning)
    run = extension_run(out.name, tokenizer, files, config.shareable(), [warning])
    summary = assemble(
        run.model_copy(update={"skipped_languages": [language.code]}), facts, {}, len(added), []
    )
    write_report(SavedReport(out / "report", summary, {}))
