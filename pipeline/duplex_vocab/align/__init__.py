"""Word timings from Whisper."""
