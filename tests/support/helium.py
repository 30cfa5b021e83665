"""A model with Helium's layout and settings, trained by sentencepiece on generated text."""

import io
import random
import string
from functools import cache
from itertools import accumulate
from pathlib import Path

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

# What the real model may hold: pieces that are not NFC, hold several digits, or an inner word start.
AWKWARD_PIECES = ("▁cafe\u0301", "\u212b", "\u0301", "▁1990", "00", "▁of▁the", "▁▁")
COMMON_WORDS = "there Hello the of and a to in is you that it this This test Hi what we are friendly café"


def _words(count, draw):
    onsets = [*"bcdfghjklmnprstvwyz", "st", "tr", "ch", "sh", "th", "pl", "qu", ""]
    codas = ["", "", "", *"nrstlmx", "ng", "ck"]
    words = dict.fromkeys(COMMON_WORDS.split())
    while len(words) < count:
        syllables = range(draw.choice((1, 2, 2, 3)))
        word = "".join(draw.choice(onsets) + draw.choice("aeiou") + draw.choice(codas) for _ in syllables)
        words[word.capitalize() if draw.random() < 0.1 else word] = None
    return list(words)


def generated_sentences(count, words=2000, seed=0):
    """English-looking sentences, in the words that a model of about `words / 2` pieces was trained on."""
    vocabulary = _words(words, random.Random(0))
    weights = list(accumulate(1 / rank for rank in range(1, words + 1)))
    draw = random.Random(seed)
    return [
        " ".join(draw.choices(vocabulary, cum_weights=weights, k=draw.randint(3, 12))) + draw.choice(".,!?")
        for _ in range(count)
    ]


@cache
def helium_bytes(size=1000):
    """The serialized model: `<unk> <s> </s> <pad>`, 256 bytes, `▁`, then text pieces. 450 to 32,000 ids."""
    words = _words(2 * size, random.Random(0))
    # sentencepiece seeds its pieces from substrings that repeat across entries, so each word comes twice.
    rows = [
        f"{word}{ending}\t{3 + 20 * size // rank}"
        for rank, word in enumerate(words, 1)
        for ending in ("", ".,!?"[rank % 4])
    ]
    rows += [f"{character}\t5" for character in string.ascii_letters + string.digits + string.punctuation]
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(rows),
        input_format="tsv",
        model_writer=trained,
        vocab_size=size - len(AWKWARD_PIECES),
        unk_id=0,
        bos_id=1,
        eos_id=2,
        pad_id=3,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_sub_iterations=1,
        shrinking_factor=0.5,
        num_threads=1,
        minloglevel=2,
    )
    model = sentencepiece_model_pb2.ModelProto.FromString(trained.getvalue())
    text = [(piece.piece, piece.score) for piece in model.pieces[260:]]
    text += [(piece, -8.1 - rank / 7) for rank, piece in enumerate(AWKWARD_PIECES)]
    del model.pieces[260:]
    for piece, score in sorted(text, key=lambda entry: (entry[0] != "▁", -entry[1])):
        model.pieces.add(piece=piece, score=score)
    model.trainer_spec.vocab_size = size
    return model.SerializeToString()


def write_helium(folder, size=1000):
    """Write the model under Helium's file name, and return its path."""
    path = Path(folder) / "tokenizer_spm_32k_3.model"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(helium_bytes(size))
    return path
