"""Word timings: their formats, how entries become words, and the checks that they all pass."""
