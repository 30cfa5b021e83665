"""From recordings to a training set whose words match its sound, and the same check of someone else's."""

from pathlib import Path

from duplex_vocab.adaptation import Adaptation
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stage import check_machine
from duplex_vocab.core.publish import check_outputs, output_folder
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.model_files import locate_tokenizer
from duplex_vocab.report.recordings import write_recordings
from duplex_vocab.report.summary import Summary
from duplex_vocab.trainset.corpus import Corpus, read_training_list
from duplex_vocab.trainset.excerpts import cut_excerpts
from duplex_vocab.trainset.trainer_files import trainer_encoder
from duplex_vocab.trainset.trainers import Chunks
from duplex_vocab.trainset.training_set import Fitting, TrainingSet, TrainingSettings, facts_of
from duplex_vocab.trainset.verdicts import TrainingFacts


def adapt(run: Adaptation) -> Summary:
    run.check_inputs()
    settings, corpus = run.settings, run.open_corpus()
    corpus.survey(run.leave_out, settings.one_speaker, preferred=run.held_out)
    run.check_room(corpus)
    corpus.check(settings.main_channels, settings.one_speaker)
    with run.output_stages() as stages:
        training = TrainingSet(corpus, settings, stages)
        training.write_audio()
        vocabulary = run.kept_vocabulary or run.grow_vocabulary(training)
        fitting = run.fitting(vocabulary)
        outcomes, proof = training.write_words(fitting, run.personas)
        run.split(outcomes, vocabulary, fitting.chunks)
        facts = facts_of(outcomes, proof, fitting.chunks, corpus.tally)
        excerpts = cut_excerpts(training, outcomes, fitting)
        summary = run.publish(corpus, vocabulary, fitting.chunks, outcomes, excerpts, facts)
    corpus.shards.clear_superseded()
    return summary


def check_training_set(
    listing: Path,
    options: ReadOptions,
    tokenizer: str,
    settings: TrainingSettings,
    align: AlignSettings,
    workers: int,
    out: Path,
) -> TrainingFacts:
    """What `adapt` would do with the files of a moshi-finetune list, and the tokens that they lose."""
    check_machine(align)
    members, files = read_training_list(listing, options)
    check_outputs([out / "report" / "recordings.csv", out / "report" / "recordings.html"], [listing])
    corpus = Corpus(members, options, align, workers, out / "report")
    fitting = Fitting(settings, locate_tokenizer(tokenizer), Chunks(settings.chunk_seconds))
    trainer_encoder(fitting.tokenizer, corpus.tally)
    corpus.survey((), settings.one_speaker, are_sides=True)
    corpus.check(settings.main_channels, settings.one_speaker)
    training = TrainingSet(corpus, settings, corpus.shards)
    outcomes, proof = training.replay(fitting, files)
    facts = facts_of(outcomes, proof, fitting.chunks, corpus.tally)
    excerpts = cut_excerpts(training, outcomes, fitting)
    with output_folder(out / "report") as report:
        write_recordings(report, [each.row for each in outcomes], excerpts, facts, command="check")
    corpus.shards.clear_superseded()
    return facts
