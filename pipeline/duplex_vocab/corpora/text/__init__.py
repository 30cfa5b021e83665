"""One module a format of text, with `recognises(file)` and `read(file)`."""
