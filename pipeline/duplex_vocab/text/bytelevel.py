"""The printable alphabet in which byte-level BPE vocabularies spell their bytes."""

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_TO_LATIN_1 = {256 + index: byte for index, byte in enumerate(_OTHERS)}


def decode_byte_level(token: str) -> bytes:
    try:
        return token.translate(_TO_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:  # added tokens are plain text
        return token.encode()
