"""A program written against the release keeps working."""

from duplex_vocab.corpora.formats import is_format
from duplex_vocab.corpora.manifest import _Manifest
from support import surface
from support.surface import lost


def test_every_command_flag_and_choice_is_there(released):
    assert lost(released["command_line"], surface.command_line()) == []


def test_no_command_requires_more(released):
    today = surface.required_arguments()
    for command, required in released["required"].items():
        assert set(today[command]) <= set(required), command


def test_every_config_and_manifest_key_is_there(released):
    assert lost(released["config"], surface.config_keys()) == []
    assert lost(released["manifest"], surface.schema_keys(_Manifest)) == []


def test_every_format_keeps_its_name(released):
    names = [(role, name) for role, names in released["formats"].items() for name in names]
    assert [each for each in [*names, ("timings", "csv"), ("text", "tsv")] if not is_format(*each)] == []


def test_every_public_name_keeps_its_arguments_and_members(released, stored):
    # This default is now the raw rate, as CHANGELOG.md says.
    assert lost(released["python"], surface.python_names(stored)) == ["extend_vocabulary(objective='cut')"]


def test_every_output_file_and_json_key_is_written(released, stored, tmp_path):
    surface.write_outputs(stored, tmp_path)
    assert lost(released["outputs"], surface.output_keys(stored, tmp_path)) == []
