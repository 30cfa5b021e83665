"""From a folder of recordings to a training set for Kyutai's trainer that loses no token."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from duplex_vocab.adapting.characters_only import extend_by_characters
from duplex_vocab.adapting.inputs import LARGE_STORE, AdaptInputs
from duplex_vocab.adapting.output import publish_training_set
from duplex_vocab.align.sources import Aligned, align_source, whisper_for
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.files import find_files
from duplex_vocab.core.store import Store, content_hash
from duplex_vocab.core.tally import Tally
from duplex_vocab.extend import TooFewWords, extend
from duplex_vocab.measure.table_file import is_table_file
from duplex_vocab.report.summary import Summary, load_report
from duplex_vocab.stages import adapt as jobs
from duplex_vocab.trainset.training_set import Side
from duplex_vocab.vocab.unigram import load_unigram


def adapt(inputs: AdaptInputs, workers: int) -> Summary:
    inputs.check()
    runner, large, tally = Runner(Store()), Store(inputs.out / LARGE_STORE), Tally()
    given = jobs.given_job(inputs).run(runner.store)
    aligned = _align_the_rest(inputs, set(jobs.take_account(given, tally)["timed"]), workers, tally)
    timings = jobs.timings_job(given, aligned).run(runner.store)
    extended = runner.run_one(_extend_job(inputs, given, timings))
    tokenizer = extended / "tokenizer"
    large.root.mkdir(parents=True, exist_ok=True)
    # Another run into this folder would clear away the audio that this one has converted.
    with FileLock(large.root / ".lock"):
        training = runner.run_one(jobs.training_job(inputs, timings, aligned.omitted, tokenizer, large))
        account = jobs.take_account(training, tally)
        checkpoint = (
            Runner(large).run_one(jobs.graft_job(inputs.checkpoint, tokenizer)) if inputs.checkpoint else None
        )
        described = jobs.describe_job(inputs, extended, account, tally).run(runner.store)
        parts = {
            "timings.jsonl": timings / jobs.TIMINGS,
            "tokenizer": tokenizer,
            "data": training / "data",
            "train.jsonl": training / "train.jsonl",
            "eval.jsonl": next(training.glob("eval.jsonl"), None),
            "checkpoint": checkpoint,
            "train.yaml": described / "train.yaml",
            "report": described / "report",
        }
        sides = [Side(*each) for each in account["sides"]]
        publish_training_set(inputs, parts, sides, partial(jobs.side_audio, inputs.audio, large))
    return load_report(described).summary


def _align_the_rest(inputs: AdaptInputs, timed: set[str], workers: int, tally: Tally) -> Aligned:
    source, files = inputs.speech
    if inputs.audio.keys() <= timed:
        return Aligned([], "", {}, [])
    whisper_for(source, inputs.config.align)  # refuses a language that Whisper lacks
    stems = {Path(name).with_suffix("") for name in timed}
    rest = [file for file in files if Path(file.name).with_suffix("") not in stems]
    limit_is_set = inputs.config.filters.loss_limit is not None
    # Whatever is corrupt is named and left out, and the rest is aligned.
    aligned = align_source(
        source, rest, inputs.config.align, Store(), workers, 1.0, limit_is_set=limit_is_set
    )
    tally.include(aligned.dropped, aligned.warnings)
    del tally.dropped["seconds_of_speech_without_words"]  # the main speaker's are counted as silenced
    return aligned


def _extend_job(inputs: AdaptInputs, given: Path, timings: Path) -> Job:
    material, config = inputs.material, inputs.config
    own = [timings / jobs.TIMINGS, given / jobs.OTHER_TIMINGS]
    tables = [found.path for found in find_files(material.timings) if is_table_file(found.path)]
    files = replace(
        material,
        timings=[*(path for path in own if path.stat().st_size), *tables],
        timing_options=jobs.AS_WRITTEN,
    )

    def write(folder: Path) -> None:
        try:
            extend(inputs.base, files, config, folder, inputs.check_text)
        except TooFewWords:
            words = (text for stream in jobs.streams_of(own[0]) for text, _, _ in stream.words)
            extend_by_characters(inputs.base, files, config, words, folder)

    base = load_unigram(inputs.base)
    causes = [
        material.language.code,
        [
            content_hash(given),
            content_hash(timings),
            jobs.file_hashes([base.path]),
            base.stand_in,
            base.blocks,
        ],
        [jobs.file_hashes(paths) for paths in (material.text, inputs.check_text, tables)],
        material.text_options.model_dump(mode="json"),
        config.model_dump(mode="json", exclude={"align"}),
    ]
    return Job("extend", causes, write)
