"""One module a command: its docstring is the help, with `add_arguments(parser)` and `run(arguments)`.

Heavy imports go inside `run`, so that `--help` stays fast.
"""
