"""Write the tables in docs/config.md and docs/commands.md from the code. Run by `make reference-docs`."""

import argparse
import json
from pathlib import Path

from pydantic import BaseModel

from duplex_vocab.cli import COMMANDS, add_command
from duplex_vocab.config import Config

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- Everything below is written by `make reference-docs`. -->\n"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def settings_tables(title: str, settings: BaseModel) -> str:
    lines = [f"\n## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    tables = []
    for key, field in type(settings).model_fields.items():
        value = getattr(settings, key)
        if isinstance(value, BaseModel):
            tables.append(settings_tables(f"`[{key}]`", value))
        else:
            default = "unset" if value is None else f"`{json.dumps(value)}`"
            lines.append(f"| `{key}` | {default} | {_cell(field.description)} |")
    return "\n".join(lines) + "\n" + "".join(tables)


def command_table(name: str) -> str:
    parser = argparse.ArgumentParser(add_help=False)
    add_command(name, parser)
    lines = [f"\n## `{name}`\n", f"{COMMANDS[name]}\n", "| Argument | Meaning |", "|---|---|"]
    reading = [
        action
        for group in parser._action_groups
        if group.title == "reading"
        for action in group._group_actions
    ]
    for action in parser._actions:
        if action not in reading:
            value = action.metavar or ("\\|".join(action.choices) if action.choices else action.dest.upper())
            usage = " ".join([*action.option_strings, *[value] * (action.nargs != 0)])
            required = " (required)" * bool(action.required and action.option_strings)
            meaning = _cell((action.help or "") % vars(action))
            lines.append(f"| `{usage}{'...' * (action.nargs == '+')}`{required} | {meaning} |")
    if reading:
        flags = ", ".join(f"`{action.option_strings[0]}`" for action in reading)
        lines.append(f"| {flags} | how files are read: see [Corpora](corpora.md) |")
    return "\n".join(lines) + "\n"


def pages() -> dict[Path, str]:
    generated = {
        DOCS / "config.md": settings_tables("Top level", Config()),
        DOCS / "commands.md": "".join(map(command_table, sorted(COMMANDS))),
    }
    return {
        path: path.read_text("utf-8").partition(MARK)[0] + MARK + text for path, text in generated.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
