"""One module a format of word timings, with `recognises(file)` and `read(file)`."""
