"""Settings for processes that are wholly ours: the command's and its workers'."""

import gc
import logging


def set_up_process() -> None:
    logging.basicConfig(format="%(message)s")
    # We hold millions of small objects without cycles; at the default, scanning them takes half the time.
    gc.set_threshold(200_000, 20, 100)
