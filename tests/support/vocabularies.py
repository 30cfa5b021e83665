"""A small vocabulary in the exported layout, on a Helium-shaped base."""

from sentencepiece import sentencepiece_model_pb2

from duplex_vocab.vocab.vocabulary import CONTROL_TOKENS, Token, Vocabulary
from support.helium import helium_bytes

ADDED = {
    "base": ["\n", "\t", "=1+1", '"a"', "\\n", "\u2028", "，", "\u200c"],
    "latin": ["▁þú", "▁don't", "ẹ"],
    "hangul": ["▁안녕하세요", "▁반갑습니다", "▁네", "하세요", "ㅋ"],
    "han": ["你好", "元気"],
    "kana": ["こんにちは", "ですか"],
}


def small_vocabulary(base_size=1000, stand_in=False):
    pieces = sentencepiece_model_pb2.ModelProto.FromString(helium_bytes(base_size)).pieces
    kinds = ["special"] * 4 + ["byte"] * 256 + ["text"] * (base_size - 260)
    tokens = [
        Token(piece.piece, round(piece.score * 64) / 64, kind)
        for piece, kind in zip(pieces, kinds, strict=True)
    ]
    tokens += [Token(piece, kind="control", origin="control") for piece in CONTROL_TOKENS]
    known = {token.piece for token in tokens}
    blocks, start = {}, 0
    for block, words in ADDED.items():
        for piece in [*words, *"".join(words)]:
            if piece not in known:
                known.add(piece)
                origin = "word" if len(piece) > 1 else "character"
                tokens.append(Token(piece, -9.5, "text", origin, 7, ("ko", "ja")))
        blocks[block], start = (start, len(tokens)), len(tokens)
    return Vocabulary(tokens, blocks, stand_in)
