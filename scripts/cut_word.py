"""Draw docs/cut-word.svg: Qwen3's real tokens for a sentence with made-up timings."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

from duplex_vocab.core.records import Stream
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.measure.placement import place, tokenize_stream

PICTURE = Path(__file__).parent.parent / "docs" / "cut-word.svg"
# Icelandic needs no font that a reader may lack.
WORDS = [("Veðrið", 0.0, 0.4), ("er", 0.4, 0.48), ("ótrúlega", 0.48, 0.72), ("gott", 0.72, 0.96)]
MEANING = "The weather is incredibly good"
FRAME_MS, FRAMES = 80, 12
LEFT, CELL, HEIGHT = 96, 62, 36
SPEECH, TOKENS, LOST = 56, 104, 148
INK, FAINT, RED = "#1c232c", "#66717e", "#a31515"


def text(x: float, y: float, content: str, colour: str = INK, size: int = 15, anchor: str = "middle") -> str:
    style = f'fill="{colour}" font-size="{size}" text-anchor="{anchor}"'
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(content)}</text>'


def box(frame: int, frames: int, top: int, content: str, fill: str, colour: str = INK) -> str:
    left, width = LEFT + frame * CELL, frames * CELL
    shape = f'<rect x="{left + 1.5}" y="{top}" width="{width - 3}" height="{HEIGHT}" rx="5" fill="{fill}"/>'
    return shape + text(left + width / 2, top + 23, content, colour)


def marks() -> Iterator[str]:
    encoder = load_encoder("Qwen/Qwen3-8B")
    words = tokenize_stream(Stream("example", "is", WORDS), encoder, frame_ms=FRAME_MS)
    placed = place(words, frames=FRAMES)
    for top, label in ((SPEECH, "speech"), (TOKENS, "text stream"), (LOST, "lost")):
        yield text(LEFT - 10, top + 23, label, FAINT, 13, "end")
    for frame, owner in enumerate(placed.owners):
        if owner is None:
            yield box(frame, 1, TOKENS, "pad", "#f2f4f7", FAINT)
    ends = [*(word.frame for word in words[1:]), FRAMES]
    for word, end, written in zip(words, ends, placed.survivors, strict=True):
        cut = written < len(word.ids)
        yield text(
            LEFT + word.frame * CELL + 2, SPEECH - 6, f"{word.frame * FRAME_MS} ms", FAINT, 11, "start"
        )
        yield box(word.frame, end - word.frame, SPEECH, word.text, "#e8ecf0")
        for index, piece in enumerate(map(encoder.piece, word.ids)):
            if index < written:
                yield box(word.frame + index, 1, TOKENS, piece, "#fbd9b5" if cut else "#cfe3f5")
            else:
                yield box(word.frame + index, 1, LOST, piece, "#fde4e2", RED)
        if cut:
            why = f"“{word.text}” needs {len(word.ids)} tokens and has {written} frames: it is cut"
            yield text(LEFT + end * CELL - 10, LOST + 23, why, RED, 14, "end")
    yield text(
        LEFT,
        24,
        f"One token every {FRAME_MS} ms: the next word overwrites what has not been written",
        size=16,
        anchor="start",
    )
    note = f"Icelandic for “{MEANING}”. The tokens are Qwen3’s; the timings are illustrative."
    yield text(LEFT, 212, note, FAINT, 13, "start")


def main() -> None:
    size = f'viewBox="0 0 {LEFT + FRAMES * CELL + 16} 228" role="img"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, sans-serif">'
    lines = [
        opening,
        "<title>A cut word</title>",
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
        *marks(),
        "</svg>\n",
    ]
    PICTURE.write_bytes("\n".join(lines).encode())


if __name__ == "__main__":
    main()
