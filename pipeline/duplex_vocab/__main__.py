import sys

from duplex_vocab.cli import main

if __name__ == "__main__":
    sys.exit(main())
