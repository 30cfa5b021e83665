"""What the names in summary.json mean, for a reader who has only the report."""

from duplex_vocab.report.document import Badge, Column
from duplex_vocab.report.summary import LanguageFigures, Summary

_NAMED = 12
# A cut rate is never shown without the other two.
RATE_COLUMNS = (
    Column("cut_rate", "Cut rate", "rate"),
    Column("raw_cut_rate", "Raw rate", "rate"),
    Column("left_out_share", "Left out", "rate"),
)

PLACEHOLDERS = "Put your own paths for the words in capitals. OUT is the folder that holds `report/`."

STAGES = {
    "base": "The starting vocabulary; in a build, with the donor's tokens",
    "characters": "Tier 1: each language's standard characters",
    "words": "Tier 2: whole words",
    "subwords": "Tier 3: subwords",
    "grow": "Tiers 2 and 3: words and subwords",
    "score": "Unigram scores",
    "prune": "Unused tokens removed, targets repaired",
    "export": "The tokenizer as written to disk",
}

PRUNING = {
    "unused_donor_words": "The donor's words and word parts that no training text uses",
    "unused_symbol_runs": "The donor's runs of symbols that no training text uses",
    "unused_word_starts": "Word-start forms of Han and kana that no training text uses",
    "grown_but_rare": "Added tokens that training uses fewer than min_count times",
    "code_pieces": "Pieces of code, for tool use",
    "scripts_without_text": "Tokens of scripts in which the build has no text",
    "single_characters": "Single characters",
    "emoji": "Emoji",
    "outcompeted_donor_tokens": "The donor's tokens that prevented too few cuts for the size",
    "outcompeted_characters": "Word-start forms of Han and kana, and characters of dropped donor tokens",
    "scripts_with_little_text": "Tokens of scripts with too little text to tell what is unused",
    "pruning_disabled": "Pruning was turned off",
    "repairs": "Brought back, so that a language keeps its target",
}

STOPS = {
    "target": "it reached the target",
    "budget": "the budget was spent",
    "size": "the size was reached",
    "no_candidates": "no candidate was left",
    "no_gain": "more tokens did not help",
}

ESTIMATES = {
    "borrowed": "each word's duration is drawn from the spread of other languages' real speech",
    "approximated": "each word takes its characters' share of the time, which hides most cuts",
}

SPLITS = {
    "recording": "by recording",
    "stretch": "by stretches of time, as there are few recordings, so the splits share speakers and topics",
    "text": "by document or line, and word counts by a seeded draw",
}


def some(names: list[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {more} more" * (more > 0)


def spaced(key: str) -> str:
    return key.replace("_", " ")


def drop_meanings(summary: Summary) -> dict[str, str]:
    filters = summary.settings.filters
    too_fast = f"Under {filters.min_ms_per_character:g} ms a character: taken for an alignment error"
    return {
        "words_too_fast": too_fast,
        "estimated_words_too_fast": too_fast,
        "words_in_high_loss_streams": "The alignment loss is over the limit: the transcript may be wrong",
        "words_in_crowded_streams": f"Over {100 * filters.crowded_share:g}% of the stream's onsets are "
        f"under {filters.crowded_ms} ms apart: it was not aligned",
        "words_last_in_stream": "No word follows to cut them",
        "entries_without_letter_or_digit": "Bare punctuation or symbols",
        "text_entries_without_letter_or_digit": "Bare punctuation or symbols",
        "lines_without_words": "No word was left after cleaning",
        "lines_in_another_script": "Not written in this language's script",
        "lines_with_broken_characters": "Damaged by a wrong character set",
        "training_words_kept_out_of_tokens": "Masks, addresses, markup, and excluded or reserved words",
        "tags": "Markup, and notes such as [Music]",
        "words_without_times": "The corpus gives them no onset",
        "held_out_words_beyond_the_sample": "Timings are estimated for a sample of a large text",
        "lines_of_timed_recordings": "Text of recordings that may be held out",
    }


def timing_badge(timing: str) -> Badge:
    return Badge(timing, "plain" if timing == "measured" else "caution")


def eval_side(figures: LanguageFigures) -> str:
    return ("under" if figures.eval_on_target else "over") + ", straddles" * figures.straddles_target


def introduction(summary: Summary) -> str:
    return (
        f"A full-duplex speech model writes one text token in each frame of {summary.frame_ms} ms. "
        "A word with more tokens than frames is cut: the next word overwrites its end, and the model "
        "trains on broken text."
    )


def _knows_own_base(summary: Summary) -> bool:
    return summary.kind != "build" or all(each.before for each in summary.languages.values())


def before_title(summary: Summary) -> str:
    return "Before" if _knows_own_base(summary) else "Merged base"


def before_meaning(summary: Summary) -> str:
    if not _knows_own_base(summary):
        return (
            "This older report did not measure your model's own tokenizer, which cuts more: before is the "
            f"base merged with the donor, of {summary.sizes.get('base', 0):,} tokens."
        )
    whose = "the stand-in for your model's tokenizer" if summary.stand_in else "your model's own tokenizer"
    return f"Before is {whose}, of {summary.base.model_tokens:,} tokens."


def definitions(summary: Summary) -> list[str]:
    targets, filters = summary.settings.targets, summary.settings.filters
    margin = f"the floor plus {100 * targets.margin:g} points"
    main = ", ".join(targets.main_languages)
    encodings = {
        "running": "as running text, and a token belongs to the word of its first character",
        "per_word": "word by word",
    }
    return [
        f"A full-duplex model writes one text token every {summary.frame_ms} ms. A word is cut when it "
        "has more tokens than there are frames before the next word begins.",
        "Cut rate: the share of words that are cut, by PolyPlex's rule. It leaves out punctuation, badly "
        f"aligned streams, and words spoken in under {filters.min_ms_per_character:g} ms a character.",
        "Raw rate: the same with no filter and with punctuation. This is what a trainer loses. "
        "Left out: the share of words that the filters keep out of the cut rate.",
        "Floor: the rate if every word were one token. No vocabulary does better word by word, as these "
        "words share a frame with the next. Only `fit` mends them, by moving words. More tokens could fix "
        "what lies above the floor, given text that holds those words.",
        f"Target: {100 * targets.rate:g}%, or {margin} if that is higher"
        + f"; for {main}, always {margin}" * bool(main)
        + "."
        + " Here the targets and their floors are for the raw rate." * (summary.objective == "raw"),
        "Splits: `train` gives the tokens and their scores, `select` decides when to stop, and `eval` is "
        "only reported. Each split has its own floor, and so its own target.",
        "95% interval: by bootstrap over recordings, and never narrower than the binomial one. It straddles "
        "the target when `eval` cannot tell on which side of it the rate lies.",
        f"{before_meaning(summary)} Now, or after, is the exported tokenizer.",
        "Verdict: good enough if the rate on `eval` meets the target. Nearly, if it does not, but more "
        "tokens could fix at most one point, and no more than the floor. Otherwise not yet. "
        "An estimate gets none.",
        "Byte fragments: the share of tokens that are only part of a character, and match no sound. Such a "
        "token is shown by its bytes, in hexadecimal.",
        "Tiers: 1 is standard characters, 2 whole words and 3 subwords. Seen under ten times: the share of "
        "tiers 2 and 3 that the training speech and text use so seldom, which a model will learn poorly.",
        f"Scripts without spaces are encoded {encodings[summary.encoding]}. `▁` begins a word.",
    ]
