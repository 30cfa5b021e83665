"""From timed recordings to the files of a trainer, and the proof that it keeps every token."""
