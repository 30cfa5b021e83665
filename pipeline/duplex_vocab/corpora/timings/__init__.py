"""The formats of word timings, in the order in which they are tried."""

from duplex_vocab.corpora import tiers
from duplex_vocab.corpora.inputs import Format
from duplex_vocab.corpora.subtitles import has_cues
from duplex_vocab.corpora.timings import json_formats, line_formats, native

FORMATS = {
    "native": Format(native.recognises, native.read),
    "lhotse": Format(json_formats.is_lhotse, json_formats.read_lhotse),
    "polyplex": Format(json_formats.is_polyplex, json_formats.read_polyplex),
    "mfa": Format(json_formats.is_mfa, json_formats.read_mfa),
    **{name: Format(service.recognises, service.read) for name, service in json_formats.SERVICES.items()},
    "json": Format(json_formats.is_word_list, json_formats.read_word_lists),
    "textgrid": Format(
        tiers.is_textgrid, lambda file: line_formats.read_tiers(file, tiers.textgrid_tiers(file), "s")
    ),
    "elan": Format(tiers.is_elan, lambda file: line_formats.read_tiers(file, tiers.elan_tiers(file), "ms")),
    "conllu": Format(line_formats.is_conllu, line_formats.read_conllu),
    "youtube": Format(has_cues, line_formats.read_captions),
    "nlp": Format(line_formats.is_nlp, line_formats.read_nlp),
    "poleval": Format(line_formats.is_poleval, line_formats.read_poleval),
    "ctm": Format(line_formats.is_ctm, line_formats.read_ctm),
    "table": Format(line_formats.is_table, line_formats.read_table),
}
