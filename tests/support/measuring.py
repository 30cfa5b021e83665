"""What `measure --json` gives, for streams that are in no file."""

from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.figures import measure_collected
from duplex_vocab.measure.language_data import LanguageData, collect
from duplex_vocab.measure.rule import Rule


def measure_streams(streams, encoder, rule=None):
    return measure_collected(collect(LanguageData(streams), rule or Rule(), Tally()), encoder)
