"""Putting the finished stages of `adapt` in its output folder."""

import filecmp
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from duplex_vocab.adapting.inputs import LARGE_STORE, AdaptInputs
from duplex_vocab.core.publish import copy_file, publish
from duplex_vocab.core.store import read_json, write_json
from duplex_vocab.core.tally import log
from duplex_vocab.moshi.graft import TOKENIZER_NAME
from duplex_vocab.trainset.training_set import Side, SideAudio, data_path


def publish_training_set(
    inputs: AdaptInputs,
    parts: Mapping[str, Path | None],
    sides: list[Side],
    audio_of: Callable[[Side], SideAudio],
) -> None:
    """The audio of the sides joins the files of the part `data`."""
    # Stages are named by their causes. Without this stamp, every run would read all the audio.
    out, large = inputs.out, inputs.out / LARGE_STORE
    stamp = large / "published.json"
    names = [str(each) for each in (inputs.recordings.absolute(), *parts.values())]
    with suppress(OSError, ValueError):
        if read_json(stamp) == [names, _states(parts, out)]:
            return
    made = {data_path(side, audio): audio for side in sides for audio in [audio_of(side)]}
    with tempfile.TemporaryDirectory(prefix="data-", dir=large) as scratch:
        data = Path(shutil.copytree(str(parts["data"]), Path(scratch, "data")))
        for name, (path, _, is_the_users) in made.items():
            if is_the_users:
                Path(scratch, name).symlink_to(path)
            else:
                copy_file(path, Path(scratch, name), link=True)
        publish({**parts, "data": data}, out, link=("data", "checkpoint"))
    grafted = out / "checkpoint" / TOKENIZER_NAME
    if grafted.is_file() and not filecmp.cmp(grafted, out / "tokenizer" / TOKENIZER_NAME, shallow=False):
        log.warning(f"{grafted.parent} was grafted for another vocabulary. Graft it again before you train.")
    needed = {parts["checkpoint"], *(each.path.parent for each in made.values())}
    for folder in large.iterdir():
        if folder.is_dir() and folder not in needed:
            shutil.rmtree(folder)
    write_json(stamp, [names, _states(parts, out)])


def _states(parts: Mapping[str, object], out: Path) -> list[list[object]]:
    files = sorted(
        path for name in parts for path in (out / name, *(out / name).rglob("*")) if path.is_file()
    )
    return [[str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns] for path in files]
