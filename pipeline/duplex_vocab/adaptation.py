"""What `adapt` does in one place: checking its inputs, the vocabulary, the lists and the output folder."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from duplex_vocab.align.stage import check_machine
from duplex_vocab.build import Extension, check_size
from duplex_vocab.config import Config
from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.files import find_files
from duplex_vocab.core.publish import Output, Symlink, check_outputs, finish_interrupted, publish
from duplex_vocab.core.records import Recording, Stream
from duplex_vocab.core.store import Store, checksum, write_json
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.model_files import locate_tokenizer, reserved_by
from duplex_vocab.corpora.read import list_recordings
from duplex_vocab.corpora.timings.native import write_jsonl
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.measure.table_file import is_table_file
from duplex_vocab.moshi.graft import GraftPlan, graft_job, plan_graft
from duplex_vocab.moshi.trainer_config import batch_size, fits_a_gpu, held_out, training_yaml
from duplex_vocab.report.assemble import with_training
from duplex_vocab.report.pages import write_report
from duplex_vocab.report.recordings import write_recordings
from duplex_vocab.report.summary import AlignerUsed, SavedReport, Summary, load_report
from duplex_vocab.trainset.corpus import Corpus, Member, read_names
from duplex_vocab.trainset.prompts import prefix_frames, read_personas
from duplex_vocab.trainset.shards import Shards, key_of
from duplex_vocab.trainset.trainer_files import trainer_encoder
from duplex_vocab.trainset.trainers import AUDIO_BYTES_PER_SECOND, FRAME_MS, TRAINERS, Chunks
from duplex_vocab.trainset.training_set import Fitting, Outcome, TrainingSet, TrainingSettings
from duplex_vocab.trainset.verdicts import Excerpt, TrainingFacts
from duplex_vocab.vocab.unigram import load_unigram

_OUTPUTS = "timings.jsonl tokenizer data train.jsonl eval.jsonl checkpoint train.yaml report"
# Audio and weights are too large for a cache in the home folder, so their stages are kept in the output.
_STAGES = ".stages"
# Hashes of the options that the folder's tokenizer was grown with.
_GROWN_WITH = ".grown-with.json"
# The vocabulary grows on a sample of the recordings, of about 300 hours.
_MOST_WORDS = 3_000_000
# A kept vocabulary is outgrown by this many times its words, if `fit` has to save this share of the tokens.
_OUTGROWN_WORDS, _OUTGROWN_SHARE = 2, 0.01
_FRESH = (
    "--fresh-vocabulary grows a new one. Its ids differ, so it does not fit a model trained on the old one."
)


class Extended(NamedTuple):
    tokenizer: Path
    report: SavedReport
    # To be published. Empty for the folder's own.
    parts: dict[str, Path | None]


@dataclass
class Adaptation:
    recordings_path: Path
    speech_options: ReadOptions
    # The user's own timings and text, if any.
    material: LanguageFiles
    check_text: list[Path]
    # One of the two.
    checkpoint: str | None
    tokenizer: str | None
    config: Config
    settings: TrainingSettings
    leave_out_file: Path | None
    eval_file: Path | None
    persona: str | None
    fresh_vocabulary: bool
    workers: int
    out: Path
    # As they may be shared.
    command_options: list[str]

    def __post_init__(self) -> None:
        self.trainer, self.store, self.tally = (
            TRAINERS[self.settings.trainer],
            Store(self.out / _STAGES),
            Tally(),
        )
        # The folders of `store` that are no shards, and that the next run will need.
        self.grafted: list[Path] = []

    def check_inputs(self) -> None:
        """All that can be known before the long work."""
        check_machine(self.config.align)
        Chunks(self.settings.chunk_seconds)
        if (self.config.frame_ms, self.config.encoding) != (FRAME_MS, "per_word"):
            raise InputError(
                f"The trainer has frames of {FRAME_MS} ms, and encodes each word alone",
                "Remove frame_ms and encoding from the config.",
            )
        if self.persona is not None and not self.trainer.has_prefix:
            raise InputError("Kyutai's trainer takes no persona", "Add --trainer personaplex.")
        out, mend = self.out.resolve(), "Choose another --out."
        if out.is_relative_to(self.recordings_path.resolve()):
            raise InputError("The output would be written among the recordings", mend, self.out)
        if {",", ":"} & set(str(out.relative_to(out.anchor))):
            raise InputError("The trainer cannot read a path that holds a comma or a colon", mend, out)
        files = [*self.material.timings, *self.material.text, *self.check_text]
        find_files(files)
        audio = [path for recording in self.recordings for path in recording.audio]
        lists = [self.recordings_path, self.leave_out_file, self.eval_file]
        outputs = [self.out / name for name in (*_OUTPUTS.split(), _STAGES)]
        check_outputs(outputs, [*files, *audio, *lists, self.checkpoint, self.tokenizer])
        if both := self.leave_out & self.held_out:
            raise InputError(f"{min(both)!r} is in both --leave-out and --eval", "Remove it from one.")
        if self.personas:
            prefix_frames(
                self.personas.values(), trainer_encoder(self.base, self.tally), self.settings.chunk_seconds
            )
        load_unigram(self.base)  # refuses another kind of tokenizer
        if not self.kept_vocabulary:
            check_size(self.base, self.material.language, self.config)

    @cached_property
    def recordings(self) -> list[Recording]:
        return list_recordings(self.recordings_path, self.speech_options, self.tally, ignore=self.out)

    @cached_property
    def leave_out(self) -> set[str]:
        return read_names(self.leave_out_file, self.recordings, self.speech_options.charset)

    @cached_property
    def held_out(self) -> set[str]:
        return read_names(self.eval_file, self.recordings, self.speech_options.charset)

    @cached_property
    def personas(self) -> dict[str, str]:
        if not self.trainer.has_prefix:
            return {}
        return read_personas(self.persona, self.recordings, self.speech_options.charset, self.leave_out)

    @cached_property
    def graft(self) -> GraftPlan | None:
        return plan_graft(self.checkpoint, self.trainer) if self.checkpoint else None

    @property
    def base(self) -> str:
        """The tokenizer to extend."""
        return str(self.graft.tokenizer if self.graft else self.tokenizer)

    @cached_property
    def word_tables(self) -> list[Path]:
        """Those of `--timings`."""
        return [
            path
            for path in self.material.timings
            if any(is_table_file(each.path) for each in find_files(path))
        ]

    def open_corpus(self) -> Corpus:
        members = list(map(Member, self.recordings))
        corpus = Corpus(members, self.speech_options, self.config.align, self.workers, self.out, self.tally)
        timings = [path for path in self.material.timings if path not in self.word_tables]
        corpus.take_timings(timings, self.material.timing_options)
        return corpus

    def check_room(self, corpus: Corpus) -> None:
        """By what is sure to be needed: audio that has to be cut is converted too."""
        members, main = corpus.kept(), self.settings.main_channels
        if main[0] > 2 and members and all(member.channels < main[0] for member in members):
            raise InputError(f"No recording has a channel {main[0]}", "Correct --main-channel.")
        seconds = sum(
            each.seconds * (len(main) - bool(each.linkable_seconds and 1 in main)) for each in members
        )
        needed = seconds * AUDIO_BYTES_PER_SECOND + (self.graft.size_bytes if self.graft else 0)
        home = next(folder for folder in (self.out.resolve(), *self.out.resolve().parents) if folder.exists())
        if needed > (free := shutil.disk_usage(home).free):
            needed -= sum(path.stat().st_size for path in self.store.root.rglob("*"))
        if needed > free:
            raise InputError(
                f"The output needs {needed / 1e9:,.1f} GB more, and {free / 1e9:,.1f} GB are free",
                "Free some space, or choose another --out.",
                self.out,
            )

    @contextmanager
    def output_stages(self) -> Iterator[Shards]:
        """If the block finishes, all that it has not used is cleared."""
        self.store.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.store.root / ".lock"):
            yield (shards := Shards(self.store))
            shards.clear_superseded()
            self.store.keep_only([*shards.needed, *self.grafted])

    @cached_property
    def grown_with(self) -> dict[str, object]:
        """What the user has chosen that shapes a vocabulary, by its option."""
        config, text = self.config, find_files([*self.material.text, *self.word_tables])
        options = {"size", "budget", "method", "objective", "min_count", "tokens", "align", "filters"}
        return {
            "--language": self.material.language.code,
            "--size": config.size,
            "--budget": config.budget,
            "--method": config.method,
            "--objective": config.objective,
            "--min-count": config.model_dump(exclude_defaults=True).get("min_count"),
            "--reserve": sorted(config.tokens.reserve),
            "--exclude": key_of(config.tokens.exclude),
            "--text": key_of(sorted(checksum(found.path) for found in text)),
            "--config": key_of(config.model_dump(mode="json", exclude=options, exclude_defaults=True)),
        }

    @cached_property
    def kept_vocabulary(self) -> Extended | None:
        """The folder's own, since a model may have been trained on its ids."""
        finish_interrupted(self.out)
        tokenizer, asked = self.out / "tokenizer", self.grown_with
        if self.fresh_vocabulary or not any(tokenizer.glob("tokenizer.*")):
            return None
        if not (self.out / "report" / "summary.json").is_file():
            raise InputError(
                "This tokenizer has lost its report/summary.json", f"Put it back. Or {_FRESH}", tokenizer
            )
        report = load_report(self.out)
        summary = report.summary
        earlier = asked | {
            "--language": ",".join([*summary.languages, *summary.skipped_languages]),
            "--size": summary.size_asked,
            "--budget": summary.budget,
            "--method": summary.method,
            "--reserve": sorted(set(self.config.tokens.reserve) & set(reserved_by(tokenizer))),
        }
        if (self.out / _GROWN_WITH).is_file():
            earlier |= stored.GROWN_WITH.load(self.out / _GROWN_WITH)
        changed = [option for option in asked if asked[option] != earlier[option]]
        base, own = ([token.piece for token in load_unigram(each).tokens] for each in (self.base, tokenizer))
        if own[: len(base)] != base:
            changed.append("--checkpoint" if self.checkpoint else "--tokenizer")
        if changed:
            raise InputError(
                f"This tokenizer was grown with another {' and '.join(changed)}",
                f"Give what you gave then, and its ids stay. Or {_FRESH}",
                tokenizer,
            )
        return Extended(tokenizer, report, {})

    def grow_vocabulary(self, training: TrainingSet) -> Extended:
        folder = self.store.root / "sample"
        write_jsonl(sample := folder / "timings.jsonl", self._sample(training))
        write_json(folder / _GROWN_WITH, stored.GROWN_WITH.stamp | self.grown_with)
        timings = [sample, *self.word_tables] if sample.stat().st_size else self.word_tables
        files = replace(self.material, timings=timings, timing_options=ReadOptions(as_written=True))
        name, runner = self.out.resolve().name, Runner(self.store)
        parts = Extension(
            self.base, files, self.config, name, runner, self.check_text, allow_too_few=True
        ).finish()
        assert parts["tokenizer"] and parts["report"]
        return Extended(
            parts["tokenizer"], load_report(parts["report"]), parts | {_GROWN_WITH: folder / _GROWN_WITH}
        )

    def _sample(self, training: TrainingSet) -> Iterator[Stream]:
        """Recordings in a random order, until there are enough words. None is of `--eval`."""
        members = [member for member in training.with_audio() if member.name not in self.held_out]
        readers = {key_of(member.name): member.streams for member in members}
        readers |= {timings.key: timings.read for timings in training.corpus.stray}
        words = 0
        for key in sorted(readers):
            for stream in readers[key]():
                words += len(stream.words)
                # The check stands in for a loss limit.
                has_limit = stream.loss_limit or self.config.filters.loss_limit
                yield stream if has_limit else replace(stream, loss=None)
            if words >= _MOST_WORDS:
                return

    def fitting(self, vocabulary: Extended) -> Fitting:
        encoder, seconds = trainer_encoder(vocabulary.tokenizer, self.tally), self.settings.chunk_seconds
        prefix = prefix_frames(self.personas.values(), encoder, seconds) if self.personas else 0
        return Fitting(self.settings, locate_tokenizer(vocabulary.tokenizer), Chunks(seconds, prefix))

    def split(self, outcomes: list[Outcome], vocabulary: Extended, chunks: Chunks) -> None:
        """A recording's parts and sides stay together, and so do the clips of one talk."""
        groups = {recording.name: recording.group or recording.name for recording in self.recordings}
        kept, lengths = [outcome for outcome in outcomes if outcome.files], Counter[str]()
        for outcome in kept:
            lengths[groups[outcome.row.recording]] += sum(
                chunks.count(file.seconds) for file in outcome.files
            )
        chosen = held_out(lengths, batch_size(vocabulary.report.summary.size, chunks.seconds))
        if self.eval_file:
            chosen = {groups[name] for name in self.held_out}
        if chosen >= lengths.keys():
            raise InputError("This holds out every recording that is left", "Name fewer.", self.eval_file)
        for outcome in kept:
            outcome.row.split = "eval" if groups[outcome.row.recording] in chosen else "train"

    def publish(
        self,
        corpus: Corpus,
        vocabulary: Extended,
        chunks: Chunks,
        outcomes: list[Outcome],
        excerpts: list[Excerpt],
        facts: TrainingFacts,
    ) -> Summary:
        parts: dict[str, Output] = {**vocabulary.parts, "data": None, "eval.jsonl": None}
        if self.checkpoint:
            self.grafted = [
                Runner(self.store).run_one(graft_job(self.checkpoint, vocabulary.tokenizer, self.trainer))
            ]
            parts["checkpoint"] = self.grafted[0]
        with tempfile.TemporaryDirectory(prefix="lists-", dir=self.store.root) as name:
            scratch = Path(name)
            parts |= _write_lists(corpus.members, outcomes, scratch)
            aligners = _write_timings(corpus.members, outcomes, scratch / "timings.jsonl")
            (scratch / "train.yaml").write_bytes(self._yaml(vocabulary, chunks, facts).encode())
            facts, report = self._completed(facts, vocabulary), vocabulary.report
            aligner = aligners[0] if len(aligners) == 1 else None
            summary = with_training(
                report.summary, facts, aligner, self.tally.warnings, self.out.resolve().name
            )
            write_report(SavedReport(scratch / "report", summary, report.details))
            write_recordings(
                scratch / "report",
                [each.row for each in outcomes],
                excerpts,
                facts,
                stand_in=summary.stand_in,
            )
            parts |= {path.name: path for path in scratch.iterdir()}
            kept = (
                ("tokenizer", "checkpoint", "exclusions.json", _GROWN_WITH) if facts.vocabulary_kept else ()
            )
            publish(parts, self.out, link=("data", "checkpoint"), keep=kept)
        self._warn_of_a_stale_graft()
        return summary

    def _yaml(self, vocabulary: Extended, chunks: Chunks, facts: TrainingFacts) -> str:
        size = vocabulary.report.summary.size
        batch = batch_size(size, chunks.seconds, facts.chunks.get("eval"))
        if not fits_a_gpu(size, chunks.seconds, batch):
            self.tally.warn(
                "Even a batch of one chunk may not fit 80 GB. Give a smaller --chunk-seconds or --size."
            )
        mimi, evaluates = self.graft and self.graft.mimi_name, "eval" in facts.chunks
        return training_yaml(
            self.trainer, self.out.resolve(), mimi, chunks, batch, facts.chunks["train"], evaluates
        )

    def _completed(self, facts: TrainingFacts, vocabulary: Extended) -> TrainingFacts:
        proof, earlier = facts.proof, vocabulary.report.summary.training
        grown_on = (earlier.vocabulary_words or earlier.proof.words) if earlier else proof.words
        is_larger = _OUTGROWN_WORDS * grown_on <= proof.words and grown_on < _MOST_WORDS / 2
        return replace(
            facts,
            checkpoint=bool(self.checkpoint),
            mimi_name=self.graft.mimi_name if self.graft else None,
            trainer=self.trainer.name,
            options=self.command_options,
            vocabulary_kept=not vocabulary.parts,
            vocabulary_words=grown_on,
            vocabulary_outgrown=is_larger and proof.tokens_lost_unmoved > _OUTGROWN_SHARE * proof.tokens,
        )

    def _warn_of_a_stale_graft(self) -> None:
        grafted, own = (self.out / name / "tokenizer.model" for name in ("checkpoint", "tokenizer"))
        if grafted.is_file() and grafted.read_bytes() != own.read_bytes():
            self.tally.warn(
                f"{private(grafted.parent)} was grafted for another vocabulary. Graft it again to train."
            )


def _write_lists(members: list[Member], outcomes: list[Outcome], folder: Path) -> dict[str, Output]:
    """Gives the files of data/. The trainer takes their paths from the folder of the list."""
    data: dict[str, Output] = {}
    lines: dict[str, list[str]] = {}
    for member, outcome in zip(members, outcomes, strict=True):
        for file in outcome.files:
            audio = file.audio or member.recording.audio[0]
            name = f"data/{file.part.name}{audio.suffix.lower()}"
            data |= {name: file.audio or Symlink(audio), f"data/{file.part.name}.json": file.words}
            if file.voice:
                data[(Path(name).parent / file.voice.name).as_posix()] = file.voice
            lines.setdefault(outcome.row.split, []).append(
                json.dumps({"path": name, "duration": file.seconds}) + "\n"
            )
    for split, own in lines.items():
        (folder / f"{split}.jsonl").write_bytes("".join(own).encode())
    return data


def _write_timings(members: list[Member], outcomes: list[Outcome], path: Path) -> list[AlignerUsed]:
    """Gives the aligners that made them."""
    aligners = set()

    def streams() -> Iterator[Stream]:
        for member, outcome in zip(members, outcomes, strict=True):
            for stream in member.streams() if outcome.files else ():
                aligners.add((stream.model, stream.method))
                yield stream

    write_jsonl(path, streams())
    return [
        AlignerUsed(model=Path(model).name if Path(model).exists() else model, method=method)
        for model, method in aligners
        if model and method
    ]
