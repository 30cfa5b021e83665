from duplex_vocab.corpora import read_timings as read_timings
