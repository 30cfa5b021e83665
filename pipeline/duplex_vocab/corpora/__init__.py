"""Manifests and fetching, and the readers of audio, transcripts, timings and text."""
