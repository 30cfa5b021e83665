"""Tokenizer files, the processor and checkpoints."""
