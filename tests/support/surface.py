"""What programs and scripts can rely on, as flat lists of names that can be compared between versions."""

import argparse
import contextlib
import inspect
import io
import json

import duplex_vocab
from duplex_vocab.cli import COMMANDS, add_command, main
from duplex_vocab.config import Config

# The keys of these tables are data, such as a reason or a block's name.
_TALLIES = ("dropped", "blocks", "removed", "kept_unused", "repair", "budget_weights", "sbatch", "left_out")
_LANGUAGES = ("el", "en", "ja", "ko")


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(list(map(str, arguments))) == 0
    return output.getvalue()


def holds(today, stored):
    """Whether all that was stored is there. New keys may stand beside it."""
    if isinstance(stored, dict):
        return all(key in today and holds(today[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(today) == len(stored) and all(map(holds, today, stored))
    return today == stored


def lost(released, today):
    assert released
    return sorted(set(released) - set(today))


def _command_parsers():
    parsers = {name: argparse.ArgumentParser() for name in COMMANDS}
    for name, parser in parsers.items():
        add_command(name, parser)
    return parsers


def command_line():
    """Each command, flag and choice, and how each may be given."""
    for command, parser in _command_parsers().items():
        positionals = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            for flag in action.option_strings or [f"#{positionals.index(action) + 1}"]:
                name = f"{command} {flag}"
                yield f"{name} takes {'no' if action.nargs == 0 else 'a'} value"
                yield from (f"{name} {choice}" for choice in action.choices or ())
                if action.nargs in ("+", "*"):
                    yield f"{name} takes several"
                if isinstance(action, argparse._AppendAction):
                    yield f"{name} may be repeated"


def required_arguments():
    return {
        command: sorted((each.option_strings or ["#"])[0] for each in parser._actions if each.required)
        for command, parser in _command_parsers().items()
    }


def schema_keys(model):
    """The dotted keys of a pydantic model, with the values of each choice."""
    schema = model.model_json_schema()

    def walk(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        yield from (f"{path} = {choice}" for choice in node.get("enum", ()))
        for key, child in node.get("properties", {}).items():
            yield f"{path}.{key}".lstrip(".")
            yield from walk(child, f"{path}.{key}".lstrip("."))
        for child in [*node.get("anyOf", ()), node.get("items"), node.get("propertyNames")]:
            if child:
                yield from walk(child, path)

    return walk(schema, "")


def json_keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from json_keys(item, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] not in _TALLIES:
        for key, item in value.items():
            own = f"{path}.{'*' if key in _LANGUAGES else key}".lstrip(".")
            yield own
            yield from json_keys(item, own)


def _parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values(), 1):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}: argument {place} is {each.name}"
        yield f"{name}({each.name})"
        if each.default is not each.empty:
            yield f"{name}({each.name}={each.default!r})"


def python_names(project):
    """Each public name with its arguments, and the documented members of what the functions return."""
    api, tokenizer = duplex_vocab, project / "base.model"
    for name in api.__all__:
        yield from _parameters(name, getattr(api, name))
    stream = next(api.read_timings(project / "ko.jsonl"))
    members = [
        ("InputError", api.InputError("a", "b"), "problem mend path line"),
        ("Stream", stream, "recording language words speaker loss loss_limit model method extra"),
        ("load_encoder", api.load_encoder(tokenizer), "size piece"),
        ("text_stream", api.text_stream(stream, tokenizer), "ids start_frame cut_words tokens_lost delays"),
        ("frame_grid", api.frame_grid(stream, tokenizer), "plot"),
        ("compare_tokenizers", api.compare_tokenizers(project / "ko.jsonl", tokenizer, frame_ms=80), "plot"),
        ("read_report", api.read_report(project / "build"), "summary table vocabulary show"),
    ]
    for name, result, attributes in members:
        for attribute in filter(lambda each: hasattr(result, each), attributes.split()):
            yield f"{name}().{attribute}"
            if callable(member := getattr(result, attribute)):
                yield from _parameters(f"{name}().{attribute}", member)


def write_outputs(project, out):
    printed("build", project / "config.toml", "--out", out / "build", "--workers", 1)
    material = ("--language", "ko", "--timings", project / "ko.jsonl", "--budget", 40)
    printed("extend", "--tokenizer", project / "base.model", *material, "--out", out / "extend")


def output_keys(project, out):
    """The files in the folders that `write_outputs` filled, and the keys of all the JSON that is written."""
    for job in ("build", "extend"):
        for path in (out / job).glob("*/*"):
            yield path.relative_to(out).as_posix()
        for name in ("report/summary.json", "report/details.json", "tokenizer/tokenizer_config.json"):
            yield from (
                f"{job}/{name}: {key}" for key in json_keys(json.loads((out / job / name).read_bytes()))
            )
    given = (project / "ko.jsonl", project / "ja.parquet", "--tokenizer", project / "base.model")
    for command in (
        ("measure", *given, "--json"),
        ("compare", *given, "--json", "--frame-ms", 80),
        ("stream", *given, "--out", out / "streams.jsonl"),
        ("score-timings", project / "ko.jsonl", "--reference", project / "ko.jsonl", "--json"),
    ):
        text = printed(*command)
        text = (out / "streams.jsonl").read_text("utf-8").splitlines()[0] if command[0] == "stream" else text
        yield from (f"{command[0]}: {key}" for key in json_keys(json.loads(text)))


def config_keys():
    return schema_keys(Config)
