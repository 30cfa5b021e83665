"""Re-measuring after a batch, against rebuilding a `tokenizers` model and encoding the words again."""

import time
from statistics import median

from tokenizers import Tokenizer, models

from duplex_vocab.measure.cuts import CutCounter
from duplex_vocab.measure.word_table import Split
from duplex_vocab.vocab.lattice import Meter, Trial, marked
from duplex_vocab.vocab.method import GrowthSettings
from duplex_vocab.vocab.recipe import rank_words
from duplex_vocab.vocab.scores import live_trie
from kit_speech import corpus
from trial_build import full_base, prepare_fold

BATCH, BATCHES = 250, 8


def main() -> None:
    prepared = prepare_fold("ko", corpus("ko.backcast"), [], 0)
    tokens = full_base("ko")
    trie = live_trie(tokens)
    ranked = rank_words(GrowthSettings().evidence(prepared), trie)
    for name, table in (("select", prepared.table.part(Split.SELECT)), ("all splits", prepared.table)):
        meter = Meter(CutCounter(table, "cut", "running"))
        trial, words = Trial(meter, trie), [marked(unit) for unit in meter.counter.units]
        trial.add([])  # loads the compiled code
        ours, theirs = [], []
        for end in range(BATCH, BATCH * BATCHES + 1, BATCH):
            start = time.process_time()
            trial.add(ranked[end - BATCH : end])
            ours.append(time.process_time() - start)
            vocabulary = [(piece, -1.0) for piece in [*(token.piece for token in tokens), *ranked[:end]]]
            start = time.process_time()
            Tokenizer(models.Unigram(vocabulary, 0, byte_fallback=True)).encode_batch_fast(words)
            theirs.append(time.process_time() - start)
        print(
            f"{name}, {len(words):,} distinct words: {1000 * median(ours):.1f} ms against "
            f"{1000 * median(theirs):.0f} ms of processor time, "
            f"{median(theirs) / median(ours):.0f} times as fast"
        )


if __name__ == "__main__":
    main()
