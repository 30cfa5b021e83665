"""The build's stages, each a function from files to files."""

STAGES = ("fetch", "align", "prepare", "base", "characters", "grow", "score", "prune", "export", "report")
