"""The base and characters stages: what every language starts from."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import content_hash, digest
from duplex_vocab.stages.fetch import Inputs
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.base import (
    donor_strings,
    is_built_here,
    merge,
    read_base_model,
    read_donor,
    stand_in_model,
)
from duplex_vocab.vocab.characters import character_tokens, reserved_tokens, spelling_characters
from duplex_vocab.vocab.token_settings import TokenSettings
from duplex_vocab.vocab.unigram import UnigramBase
from duplex_vocab.vocab.vocabulary import Token, Vocabulary, load_facts, load_tokens, save_snapshot


def _start_from(earlier: UnigramBase, folder: Path) -> list[Token]:
    """An earlier tokenizer takes the base model's place, so no stage removes or moves a token of it."""
    if not is_built_here(earlier.tokens):
        mend = "Give the output of `build`, or add to this one with `extend`."
        raise InputError("`earlier` is not a tokenizer that `build` made", mend, earlier.path)
    save_snapshot(folder / "earlier", earlier.tokens, blocks=earlier.blocks)
    return [token._replace(origin="base", languages=()) for token in earlier.tokens]


def load_earlier(base: Path) -> Vocabulary | None:
    folder = base / "earlier"
    if not folder.is_dir():
        return None
    blocks = {name: (start, end) for name, (start, end) in load_facts(folder)["blocks"].items()}
    return Vocabulary(load_tokens(folder), blocks)


def _write_base(inputs: Inputs, settings: TokenSettings, folder: Path) -> None:
    left_out: Counter[str] = Counter()
    offered = donor_strings(read_donor(inputs.donor.files[0].path), left_out) if inputs.donor else []
    donor = [piece for piece in offered if not settings.excludes(piece)]
    left_out += Counter(excluded=len(offered) - len(donor))
    if inputs.earlier:
        model, stand_in = _start_from(inputs.earlier, folder), inputs.earlier.stand_in
    else:
        model = read_base_model(inputs.model.files[0].path) if inputs.model else stand_in_model(donor)
        stand_in = inputs.model is None
    tokens = merge(model, donor)
    merged = sum(token.origin == "donor" for token in tokens)
    save_snapshot(
        folder,
        tokens,
        stand_in=stand_in,
        model_tokens=len(model),
        donor_tokens=merged,
        shared_tokens=len(donor) - merged,
        donor_left_out=left_out,
        **{"earlier_tokens": len(model)} if inputs.earlier else {},
    )


def merge_base(inputs: Inputs, settings: TokenSettings, runner: Runner) -> Path:
    earlier = inputs.earlier and digest(
        [inputs.earlier.tokens, inputs.earlier.blocks, inputs.earlier.stand_in]
    )
    files = [each and each.files[0].sha256 for each in (inputs.model, inputs.donor)]
    causes = [files, earlier, settings.model_dump()]
    return runner.run_one(Job("base", causes, partial(_write_base, inputs, settings)))


def _write_characters(base: Path, codes: list[str], reserve: list[str], folder: Path) -> None:
    tokens = load_tokens(base)
    known = {token.piece for token in tokens}
    askers: dict[str, list[str]] = defaultdict(list)
    for code in codes:
        for piece in character_tokens(resolve_language(code), known):
            askers[piece].append(code)
    tokens += [Token(piece, origin="character", languages=tuple(askers[piece])) for piece in sorted(askers)]
    # A reserved string must not be pruned as one of the donor's.
    reserved = reserved_tokens(reserve, {token.piece for token in tokens if token.origin != "donor"})
    tokens = list({token.piece: token for token in tokens + reserved}.values())
    spelling = spelling_characters([token.piece for token in tokens])
    tokens += [Token(piece, origin="character") for piece in spelling]
    by_language = Counter(code for asking in askers.values() for code in asking)
    save_snapshot(
        folder, tokens, standard=len(askers), spelling=len(spelling), by_language=by_language, languages=codes
    )


def add_characters(base: Path, codes: list[str], reserve: list[str], runner: Runner) -> Path:
    causes = [content_hash(base), sorted(codes), reserve]
    return runner.run_one(Job("characters", causes, partial(_write_characters, base, sorted(codes), reserve)))
