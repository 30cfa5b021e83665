"""Signs that a text is garbled, or in another language than it is said to be."""

from duplex_vocab.tally import Tally


class TextCheck:
    def __init__(self, language: str | None) -> None:
        self._language, self._lines, self._dropped = language, 0, 0

    def add(self, raw: str, cleaned: str | None, count: int) -> None:
        self._lines += 1
        self._dropped += cleaned is None

    def warn(self, label: str, tally: Tally) -> None:
        if self._dropped > self._lines / 2:
            tally.warn(f"{label}: most lines were dropped. Is the text in {self._language}?")
