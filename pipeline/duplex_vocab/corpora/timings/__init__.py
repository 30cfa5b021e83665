"""The formats of word timings, in the order in which they are tried."""

from duplex_vocab.corpora import tiers
from duplex_vocab.corpora.inputs import Reader
from duplex_vocab.corpora.subtitles import has_cues
from duplex_vocab.corpora.timings import json_formats, line_formats, native

FORMATS = {
    "native": Reader(native.recognises, native.read),
    "lhotse": Reader(json_formats.is_lhotse, json_formats.read_lhotse),
    "polyplex": Reader(json_formats.is_polyplex, json_formats.read_polyplex),
    "mfa": Reader(json_formats.is_mfa, json_formats.read_mfa),
    **{name: Reader(service.recognises, service.read) for name, service in json_formats.SERVICES.items()},
    "json": Reader(json_formats.is_word_list, json_formats.read_word_lists),
    "textgrid": Reader(
        tiers.is_textgrid, lambda file: line_formats.read_tiers(file, tiers.textgrid_tiers(file), "s")
    ),
    "elan": Reader(tiers.is_elan, lambda file: line_formats.read_tiers(file, tiers.elan_tiers(file), "ms")),
    "conllu": Reader(line_formats.is_conllu, line_formats.read_conllu),
    "youtube": Reader(has_cues, line_formats.read_captions),
    "nlp": Reader(line_formats.is_nlp, line_formats.read_nlp),
    "poleval": Reader(line_formats.is_poleval, line_formats.read_poleval),
    "ctm": Reader(line_formats.is_ctm, line_formats.read_ctm),
    "table": Reader(line_formats.is_table, line_formats.read_table),
}
