"""Tier 3's candidates: the pieces of a SentencePiece Unigram model of the multi-token words."""

import io

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from duplex_vocab.vocab.evidence import Evidence
from duplex_vocab.vocab.pieces import can_grow
from duplex_vocab.vocab.trie import Trie
from duplex_vocab.vocab.words import extra_tokens


def rank_subwords(evidence: Evidence, trie: Trie, model_size: int) -> list[str]:
    """The model's pieces that are not tokens yet, likeliest first."""
    candidates = zip(
        evidence.forms, evidence.counts.tolist(), extra_tokens(evidence, trie).tolist(), strict=True
    )
    # The trainer's result depends on the order of its input and on its number of threads.
    words = sorted((form, count) for form, count, extra in candidates if extra and count and can_grow(form))
    if not words:
        return []
    characters = len(set("".join(form for form, _ in words)))
    model = io.BytesIO()
    SentencePieceTrainer.train(
        # Only strings that occur in two entries are considered, so a repeated word is given as two.
        sentence_iterator=(
            f"{form}\t{half}" for form, count in words for half in (count // 2, count - count // 2) if half
        ),
        input_format="tsv",
        model_writer=model,
        vocab_size=model_size + characters + 3,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        split_by_unicode_script=False,  # it would keep "don't" from being one piece
        split_digits=True,
        num_threads=1,
        minloglevel=2,
    )
    trained = SentencePieceProcessor(model_proto=model.getvalue())
    ranked = sorted((-trained.get_score(index), trained.id_to_piece(index)) for index in range(len(trained)))
    return [piece for _, piece in ranked if len(piece) > 1 and piece not in trie and evidence.allows(piece)]
