"""The build's stages, each a function from files to files."""
