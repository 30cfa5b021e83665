"""Word timings in JSON. A new tool is a function from its record to segments, and a row of `SERVICES`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import groupby, pairwise
from statistics import mode
from typing import Any

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import (
    ColumnRole,
    InputFile,
    Unit,
    first_key,
    first_record,
    objects,
    peek,
    records,
    shown,
)
from duplex_vocab.corpora.sheets import match_keys, stated_unit
from duplex_vocab.corpora.tiers import Tier, tiers_of_column
from duplex_vocab.corpora.timings.collector import BEGINS, CONTINUES, Collector, marked_by
from duplex_vocab.corpora.timings.line_formats import NAMES, read_table, read_tiers
from duplex_vocab.text.languages import find_language
from duplex_vocab.text.words import is_word, nfc

Json = dict[str, Any]
# Each value's usual keys, the likeliest first. A word's speaker, channel and language may be its segment's.
_TEXT = ("punctuated_word", "word", "text")
_START = ("start", "start_time", "startTime", "startOffset", "start_offset")
_END = ("end", "end_time", "endTime", "endOffset", "end_offset")
_SPEAKER = ("speaker", "speaker_label", "speakerLabel", "speakerTag", "speaker_tag")
_CHANNEL = ("channel", "channel_label", "channelTag", "channel_tag")
_LANGUAGE = ("language", "language_code", "languageCode", "detected_language")

_SIDES = {"a": 1, "l": 1, "left": 1, "b": 2, "r": 2, "right": 2}
# The key under which a service's segment may name its recording.
_RECORDING = "own recording"
_MOST_UNTIMED, _SPOKEN_S = 3, (0.04, 3)

_LISTS = ("words", "word_segments", "chunks", "result")

# The limit that PolyPlex set on its own losses.
_POLYPLEX_LOSS_LIMIT = 1.61
_LATE_ONSETS = (
    "PolyPlex's onsets are one Whisper token late, so a word of one token has the next word's time. "
    "They repeat its measurement; for training files, align the speech with `duplex-vocab align`."
)


@dataclass(frozen=True)
class Service:
    # Whether a file's first record is this service's.
    is_own: Callable[[Json], object]
    # A record's segments, each with its `words` and perhaps its `text`.
    segments: Callable[[Json], Any]
    # How to get times for words.
    option: str = "its default options"
    unit: Unit = "s"
    # Its entries are Whisper's tokens.
    tokens: bool = False

    def recognises(self, file: InputFile) -> bool:
        return bool(self.is_own(first_record(file)))

    def read(self, file: InputFile) -> Iterator[Stream]:
        words, timed, untimed = Collector(file, self.unit, self.tokens), False, 0
        for line, record in records(file):
            segments = self.segments(record)
            # Where each line is a segment, the lines make one recording.
            recording = None if peek(segments, 0) is record and "start" in record else file.recording_at(line)
            for segment in objects(segments, "segments", file, line):
                if segment.get("words") is None:
                    untimed += 1
                    continue
                timed, entries = True, list(objects(segment["words"], "words", file, line))
                if file.reading.place_untimed:
                    _place_untimed(entries)
                speaker, channel = _first(segment, _SPEAKER), _first(segment, _CHANNEL)
                language = _first(segment, _LANGUAGE, _first(record, _LANGUAGE))
                texts = marked_by(segment.get("text"), [_first(entry, _TEXT) for entry in entries])
                for text, entry, own in zip(texts, entries, _languages(entries, file), strict=True):
                    words.add(
                        text,
                        _time(_first(entry, _START)),
                        _time(_first(entry, _END)),
                        line=line,
                        recording=segment.get(_RECORDING, recording),
                        speaker=_first(entry, _SPEAKER, speaker),
                        channel=_channel(_first(entry, _CHANNEL, channel)),
                        language=own or language,
                    )
        if untimed and not timed:
            raise file.fault("The segments have no word times", f"Transcribe again with {self.option}.")
        file.tally.drop("segments_without_word_times", untimed)
        yield from words.streams()


def _languages(entries: list[Json], file: InputFile) -> list[str]:
    """Each word's own language, where one was asked for. A single word of another is only borrowed."""
    if not file.options.language or not peek(entries, 0, "language"):
        return [""] * len(entries)
    stated = [str(entry.get("language") or "") for entry in entries]
    runs, usual = [list(run) for _, run in groupby(stated)], mode(stated)
    return [code if len(run) > 1 else usual for run in runs for code in run]


def _place_untimed(entries: list[Json]) -> None:
    """WhisperX gives numerals no times. Within a segment, they fill the gap between their neighbours."""
    timed = [
        at for at, entry in enumerate(entries) if type(entry.get("start")) is type(entry.get("end")) is float
    ]
    for before, after in pairwise(timed):
        untimed = [entry for entry in entries[before + 1 : after] if _first(entry, _START) is None]
        start, gap = entries[before]["end"], entries[after]["start"] - entries[before]["end"]
        if 0 < len(untimed) <= _MOST_UNTIMED and _SPOKEN_S[0] < gap / len(untimed) < _SPOKEN_S[1]:
            times = [round(start + gap * at / len(untimed), 3) for at in range(len(untimed) + 1)]
            for entry, (onset, offset) in zip(untimed, pairwise(times), strict=True):
                entry.update(start=onset, end=offset)


def _first(record: Json, keys: tuple[str, ...], otherwise: Any = None) -> Any:
    for key in keys:
        if (value := record.get(key)) is not None and value != "":
            return value
    return otherwise


def _time(value: Any) -> Any:
    """Google's clients save a duration as its two fields, and leave out one that is 0."""
    if isinstance(value, dict) and value.keys() <= {"seconds", "nanos"}:
        return f"{value.get('seconds', 0)}.{value.get('nanos', 0)!s:0>9}"
    return value


def _channel(label: Any) -> int | None:
    """Amazon's `ch_0` is the first channel. Bare numbers may count from 0 or from 1."""
    if label is None:
        return None
    found = regex.fullmatch(r"(ch_)?([0-9]{1,3})", str(label))
    return int(found[2]) + bool(found[1]) if found else _SIDES.get(str(label).lower())


def _each(value: Any, change: Callable[[Json], Any]) -> Any:
    """A list with its objects changed. What is neither stays, for `objects` to report."""
    if not isinstance(value, list):
        return value
    return [change(item) if isinstance(item, dict) else item for item in value]


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _deepgram(record: Json) -> Any:
    return [
        channel | {"channel": number, "words": peek(channel, "alternatives", 0, "words")}
        for number, channel in enumerate(_objects(peek(record, "results", "channels")), 1)
    ] or None


def _amazon(record: Json) -> Any:
    results = record.get("results")
    # Older jobs name the speakers only in a list of their own.
    speakers = {
        str(item.get("start_time")): item.get("speaker_label")
        for turn in _objects(peek(results, "speaker_labels", "segments"))
        for item in _objects(turn.get("items"))
    }
    speaker = None

    def word(item: Json) -> Json:
        nonlocal speaker
        text = peek(item, "alternatives", 0, "content")
        if item.get("type") == "punctuation":
            return item | {"text": f"{CONTINUES}{text or ''}", "speaker": speaker}
        speaker = item.get("speaker_label") or speakers.get(str(item.get("start_time")))
        return item | {"text": BEGINS + text if isinstance(text, str) else text, "speaker": speaker}

    channels = peek(results, "channel_labels", "channels") or [results]
    return _each(channels, lambda channel: channel | {"words": _each(channel.get("items"), word)})


def _google_results(record: Json) -> list[Json]:
    results = record.get("results") or peek(record, "response", "results")
    if not isinstance(results, dict):
        return _objects(results)
    # A batch has each recording's results under its address.
    return [
        result | {_RECORDING: regex.sub(r"^\w+://[^/]*/|\.\w+$", "", address)}
        for address, batch in results.items()
        for result in _objects(
            peek(first_key(batch, "inlineResult", "inline_result") or batch, "transcript", "results")
        )
    ]


def _google(record: Json) -> Any:
    def word(item: Json) -> Json:
        # A start of 0 is left out. Japanese words come as "spelling|reading".
        start, text = _first(item, _START, 0 if _first(item, _END) else None), item.get("word")
        return item | {"start": start, "word": text.partition("|")[0] if isinstance(text, str) else text}

    def source(segment: Json) -> list[Any]:
        return [segment.get(_RECORDING), _first(segment, _CHANNEL)]

    kept: list[Json] = []
    for result in _google_results(record):
        best = peek(result, "alternatives", 0)
        segment = result | {"words": _each(peek(best, "words") or None, word)}
        # With diarization, a result repeats every word since the start, this time with its speaker.
        if first := _objects(segment["words"])[:1]:
            segment["opening"] = [first[0]["word"], first[0]["start"], source(segment)]
            if _first(first[0], _SPEAKER) and any(old.get("opening") == segment["opening"] for old in kept):
                kept = [old for old in kept if source(old) != source(segment)]
        if segment["words"] or peek(best, "transcript"):
            kept.append(segment)
    return kept


def _rev(record: Json) -> Any:
    def turn(monologue: Json) -> Json:
        words, opening = list[Json](), ""
        for span in _objects(spans := first_key(monologue, "spans", "elements")):
            if (text := str(span.get("value") or "")) == " ":
                opening = text
            elif is_word(text):
                # What an editor typed over the recogniser's words has no times of its own.
                parts, opening = (opening + text).split(), ""
                times = {"start": span.get("ts"), "end": first_key(span, "endTs", "end_ts")}
                words += [(times if len(parts) == 1 else {}) | {"text": part} for part in parts]
            else:
                # Punctuation belongs to the word that no space parts it from.
                closing, *later = (opening + text).replace("\n", " ").split(" ")
                if words:
                    words[-1]["text"] += closing
                opening = f" {later[-1]}" if later else "" if words else closing
        return monologue | {"words": words if isinstance(spans, list) else spans}

    return _each(record.get("monologues"), turn)


def _moshi(record: Json) -> Any:
    """Kyutai's moshi-finetune: `alignments` of [word, [start, end], speaker]."""

    def word(entry: Any) -> Any:
        match entry:
            case [text, [start, end], *rest]:
                return {"text": text, "start": start, "end": end, "speaker": peek(rest, 0)}
        return [entry]  # to be reported

    entries = record.get("alignments")
    return [{"words": list(map(word, entries)) if isinstance(entries, list) else entries}]


def _whisper_cpp(record: Json) -> Any:
    def word(item: Json) -> Json:
        text = item.get("text")
        is_special = isinstance(text, str) and text.startswith("[_")
        times = {"start": peek(item, "offsets", "from"), "end": peek(item, "offsets", "to")}
        return {"text": None if is_special else text, **times}

    def segment(item: Json) -> Json:
        tokens = _objects(item.get("tokens"))
        words = tokens if any("offsets" in token for token in tokens) else [item]
        language = peek(record, "result", "language")
        return {"words": _each(words, word), "speaker": item.get("speaker"), "language": language}

    return _each(record.get("transcription"), segment)


def _json3(record: Json) -> Any:
    def segment(event: Json) -> Json:
        parts, words = _objects(event.get("segs")), []
        for part in parts:
            times = [event.get("tStartMs", 0), part.get("tOffsetMs", 0)]
            words.append(
                {
                    "text": part.get("utf8"),
                    "start": sum(times) if set(map(type, times)) <= {int, float} else times,
                }
            )
        return {"words": words, "text": "".join(str(part.get("utf8")) for part in parts)}

    return _each(record.get("events"), segment)


def _is_json3(record: Json) -> bool:
    return "wireMagic" in record or peek(record, "events", 0, "tStartMs") is not None


def _is_whisper(record: Json) -> bool:
    # faster-whisper gives the segments alone, and people save them as a list or one a line.
    return ("segments" in record and not record.get("words")) or {"start", "end", "words"} <= record.keys()


def _is_assemblyai(record: Json) -> bool:
    return {"words", "audio_url", "language_code"} <= record.keys()


SERVICES = {
    "moshi": Service(lambda record: "alignments" in record, _moshi),
    "rev": Service(lambda record: "monologues" in record, _rev),
    "assemblyai": Service(_is_assemblyai, lambda record: [record], unit="ms"),
    "deepgram": Service(lambda record: peek(record, "results", "channels"), _deepgram),
    "amazon": Service(
        lambda record: first_key(record.get("results"), "items", "channel_labels") is not None, _amazon
    ),
    "google": Service(
        lambda record: any("alternatives" in each for each in _google_results(record)),
        _google,
        "enableWordTimeOffsets",
    ),
    "whisper-cpp": Service(
        lambda record: isinstance(record.get("transcription"), list), _whisper_cpp, "-ml 1", "ms", tokens=True
    ),
    "json3": Service(_is_json3, _json3, "automatic captions", "ms"),
    "whisper": Service(
        _is_whisper, lambda record: record.get("segments", [record]), "word_timestamps=True", tokens=True
    ),
}


def is_mfa(file: InputFile) -> bool:
    return isinstance(first_record(file).get("tiers"), dict)


def read_mfa(file: InputFile) -> Iterator[Stream]:
    """The Montreal Forced Aligner's JSON: tiers of [start, end, label]. Its CSV is a table like any other."""
    if not file.is_json:
        yield from read_table(file)
        return
    for line, record in records(file):
        try:
            entries = {Tier(name): tier["entries"] for name, tier in record["tiers"].items()}
            tiers = {tier: [(text, start, end) for start, end, text in entries[tier]] for tier in entries}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise file.fault("A tier is malformed", 'Give "entries" as [start, end, label].', line) from None
        yield from (replace(each, recording=file.recording_at(line)) for each in read_tiers(file, tiers, "s"))


def is_polyplex(file: InputFile) -> bool:
    return any(peek(pieces, 0, "starts") is not None for pieces in first_record(file).values())


def read_polyplex(file: InputFile) -> Iterator[Stream]:
    """PolyPlex's timings: the pieces of each source, such as YODAS2's `ko000`. `tier` chooses sources."""
    file.reading.used.add("tier")
    file.tally.warn(_LATE_ONSETS)
    for line, sources in records(file):
        patterns = file.options.tiers or ["*"]
        chosen = [name for name in sources if any(fnmatchcase(name, pattern) for pattern in patterns)]
        if not chosen:
            raise file.fault(f"No source is named {patterns[0]!r}", f"Choose among: {', '.join(sources)}.")
        for name in chosen:
            pieces = list(objects(sources[name], name, file, line))
            code = regex.split(r"[\d_]", name)[0]
            language = find_language({"ksponspeech": "ko", "no": "nb"}.get(code, code))
            if language is None:
                file.skip(f"{shown(name)} names no language", "Name it as in ko000 or ko_kr.", line)
            elif language.unspaced:  # only what stands between spaces is timed
                file.tally.drop("pieces_timed_by_phrase", len(pieces))
                if file.options.language == language.code:
                    mend = "Time the speech with `duplex-vocab align`."
                    raise file.fault(f"These timings of {language.name} are by phrase, not by word", mend)
            else:
                of_videos = regex.fullmatch(r"[a-z]+\d+", name) is not None
                yield from _polyplex_streams(pieces, language.code, of_videos, file)


def _polyplex_streams(pieces: list[Json], language: str, by_video: bool, file: InputFile) -> Iterator[Stream]:
    words, losses = Collector(file), {}
    for piece in pieces:
        try:
            name = nfc(piece["id"].strip())
            losses[name] = float(piece["loss"])
            timed = list(zip(piece["text"].split(), piece["starts"], piece["ends"], strict=True))
        except (AttributeError, KeyError, TypeError, ValueError):
            mend = "Give it an id, a loss, and a start and an end for each word of its text."
            file.skip(f"The piece {shown(piece.get('id'))} is incomplete", mend)
            continue
        for word in timed:
            words.add(*word, recording=name, language=language)
    for stream in words.streams():
        # The pieces of one video share a split.
        name, stream.model, stream.method = stream.recording, "openai/whisper-large-v3", "polyplex"
        stream.recording, stream.extra = name.rsplit("-", 1)[0] if by_video else name, {"clip": name}
        yield replace(stream, loss=losses.get(name), loss_limit=_POLYPLEX_LOSS_LIMIT)


def _entries(value: Any) -> list[Any]:
    """The timed words of a value, as objects where they are [word, start, end] or have one `timestamp`."""
    listed = first_key(value, *_LISTS) if isinstance(value, dict) else value
    if not isinstance(listed, list) or isinstance(peek(listed, 0), str):
        listed = [listed if isinstance(listed, list) else value]
    entries = []
    for entry in listed:
        if isinstance(entry, list) and isinstance(peek(entry, 0), str) and len(entry) > 1:
            entry = dict(zip(("word", "start", "end"), entry, strict=False))
        elif isinstance(times := peek(entry, "timestamp"), list):
            entry = entry | {"start": peek(times, 0), "end": peek(times, 1), "timestamp": None}
        entries.append(entry)
    return entries


def _timed_keys(file: InputFile) -> dict[ColumnRole, str]:
    """The keys of the first entry that has a word and a start."""
    found = (match_keys(entry, NAMES, file) for entry in _entries(file.first_json)[:100])
    return next((keys for keys in found if "word" in keys and "start" in keys), {})


def is_word_list(file: InputFile) -> bool:
    return file.first_json == [] or bool(_timed_keys(file))


def read_word_lists(file: InputFile) -> Iterator[Stream]:
    """Other JSON: a list of timed words, bare or under `words`, as in J-Moshi and Spjallrómur."""
    first, are_tokens = _timed_keys(file), peek(file.first_json, "chunks") is not None
    words = Collector(file, stated_unit(first.get("start", "")), are_tokens)
    tier_of = tiers_of_column(first.get("tier", ""), file)
    keys_of = cache(lambda names: match_keys(dict.fromkeys(names), NAMES, file))
    for line, value in file.json_values():
        entries, whole = _entries(value), value if isinstance(value, dict) else {}
        labels = {"speaker": whole.get("speaker", peek(whole, "metadata", "speaker")), "start": None}
        if not (
            is_one_word := first_key(whole, *_LISTS) is None and not isinstance(peek(value, 0), list | dict)
        ):
            labels["recording"] = whole.get("recording") or file.recording_at(line)
        rows = []
        for entry in entries:
            if isinstance(entry, dict) and "word" in (keys := keys_of(tuple(entry))):
                rows.append(labels | {role: entry[key] for role, key in keys.items()})
            else:
                file.skip(f"{shown(entry)} is not a timed word", "Give it a word, a start and an end.", line)
        texts = marked_by(None if is_one_word else whole.get("text"), [row.pop("word") for row in rows])
        for text, row in zip(texts, rows, strict=True):
            row["tier"] = tier_of(str(row.get("tier"))) if "tier" in first else None
            words.add(text, line=line, language=whole.get("language"), **row)
    return words.streams()


def is_lhotse(file: InputFile) -> bool:
    keys = first_record(file).keys()
    is_supervision = {"recording_id", "start", "duration"} <= keys and "word" not in keys
    return is_supervision or "supervisions" in keys or {"id", "tracks"} <= keys


def _track_words(track: Json, file: InputFile, line: int | None, depth: int) -> list[Json]:
    cut, offset = track.get("cut"), track.get("offset", 0)
    start, duration = peek(cut, "start") or 0, peek(cut, "duration") or math.inf
    if not isinstance(cut, dict) or not {type(offset), type(start), type(duration)} <= {int, float}:
        raise file.fault("A track has no cut, or no times", "Write the manifest again with lhotse.", line)
    return [
        word | {"start": round(word["start"] - start + offset, 6)}
        for word in _aligned_words(cut, file, line, depth + 1)
        if start <= word["start"] < start + duration and not track.get("mute")
    ]


def _aligned_words(record: Any, file: InputFile, line: int | None, depth: int = 0) -> Iterator[Json]:
    """The words of a supervision or a cut on the recording's clock; those of a mix on the mix's own."""
    tracks = objects(record.get("tracks", []) if depth < size_limits.NESTING else None, "tracks", file, line)
    spoken = list(filter(None, (_track_words(track, file, line, depth) for track in tracks)))
    for number, words in enumerate(spoken, 1):
        # Tracks are kept apart as channels are. Padding and noise have no words, and do not count.
        labels = {"recording": record.get("id")} | ({"channel": number} if len(spoken) > 1 else {})
        yield from (word | labels for word in words)
    listed = record.get("supervisions", [record] if "recording_id" in record else [])
    for supervision in objects(listed, "supervisions", file, line):
        items, channel = first_key(supervision.get("alignment"), "word", "words"), lhotse_channel(supervision)
        labels = {
            key.removesuffix("_id"): supervision.get(key) for key in ("recording_id", "speaker", "language")
        }
        labels["channel"] = None if channel is None else channel + 1
        file.tally.drop("segments_without_word_times", not isinstance(items, list))
        for item in items if isinstance(items, list) else ():
            keys = ("symbol", "start", "duration") if isinstance(item, dict) else (0, 1, 2)
            text, start, duration = (peek(item, key) for key in keys)
            if text is None or type(start) not in (int, float):
                file.skip(f"{shown(item)} is no aligned word", "Write [symbol, start, duration].", line)
            else:
                yield labels | {"text": text, "start": start, "duration": duration}


def read_lhotse(file: InputFile) -> Iterator[Stream]:
    words, seen = Collector(file), set[int]()
    for line, record in records(file):
        for word in _aligned_words(record, file, line):
            # Each cut that a supervision reaches into has all of its words.
            mark = 0 if "recording_id" in record else hash(str(word.values()))
            if not mark or mark not in seen:
                seen.add(mark)
                words.add(**word, line=line)
    if not seen:
        raise file.fault('No supervision has a "word" alignment', "Get one from `duplex-vocab align`.")
    return words.streams()


def lhotse_channel(supervision: Json) -> int | None:
    """A list of several channels says that the speaker is heard on them all."""
    channel = supervision.get("channel")
    channel = channel[0] if isinstance(channel, list) and len(channel) == 1 else channel
    return int(channel) if isinstance(channel, int | float) and 0 <= channel < 1000 else None
