"""One module a layout of transcribed audio, with `recognises(files)` and `read(files)`."""
