from duplex_vocab.align.settings import AlignSettings as AlignSettings
