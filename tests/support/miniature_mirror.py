"""The corpora of configs/polyplex.toml in their published layouts, filled with the kit's speech and text."""

import gzip
import json
import shutil

import numpy as np

from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.model_files import fetch_hub_file
from duplex_vocab.corpora.read import read_speech, read_timings
from support.corpus_samples import audio_bytes, parquet, tarball, write

SUBTITLES = "url/object.pouta.csc.fi/OPUS-OpenSubtitles/v2018/mono"


def _video(name, clips):
    """Clips joined by pauses, at 24 kHz, with a caption each."""
    parts, captions = [], {}
    for index, clip in enumerate(clips):
        start = sum(map(len, parts)) // 240
        parts += [clip.load_audio(24_000)[0], np.zeros(7200, np.float32)]
        captions[f"{name}-{index:05}-{start:08}-{start + len(parts[-2]) // 240:08}"] = clip.segments[0].text
    captions[f"{name}-00098-00000005-00000005"] = "[Music]"
    return audio_bytes(np.concatenate(parts), 24_000), {"audio_id": name, "text": captions}


def _yodas2(folder, clips, lines, second=2):
    """Shards 0 and `second` to align, 1 for its captions, and between them some that no build should open."""
    for shard in range(second + 1):
        write(folder, f"audio/{shard:08}.tar.gz", "not a tarball")
        write(folder, f"text/{shard:08}.json", "[]" if shard <= 20 else "not JSON")
    for shard, own in ((0, clips[:3]), (second, clips[3:])) if clips else ():
        audio, text = _video(name := f"Y-{folder.name}_{shard}", own)
        write(folder, f"audio/{shard:08}.tar.gz", tarball({f"./{name}.wav": audio}))
        write(folder, f"text/{shard:08}.json", json.dumps([text]))
    videos = [
        {"audio_id": f"Y{n}", "text": {f"Y{n}-00000-00000100-{100 + 9 * len(line):08}": line}}
        for n, line in enumerate(lines)
    ]
    write(folder, "text/00000001.json", json.dumps(videos))


def _timings(path, name, streams):
    """Real timings in PolyPlex's layout: pieces of 40 words, each with a clock of its own."""
    pieces = []
    for stream in streams:
        for first in range(0, len(stream.words) - 40, 40):
            words = [word for word in stream.words[first : first + 40] if len(word[0].split()) == 1]
            starts = [round(start - words[0][1] + 0.3, 2) for _, start, _ in words]
            text, ends = " ".join(word for word, _, _ in words), [*starts[1:], starts[-1] + 0.3]
            video = f"{stream.recording}-{first // 400}"
            piece = {"id": f"{video}-{words[0][1]:.2f}", "text": text, "seconds": ends[-1] + 0.3}
            pieces.append(piece | {"starts": starts, "ends": ends, "loss": 0.5 if first else 1.7})
    write(path.parent, path.name, json.dumps({"xx000": [], name: pieces}, ensure_ascii=False))


def _fleurs(folder, clips, lines):
    def rows(said, first):
        return "".join(
            f"{n}\t{n}.wav\t{text}\t{text.lower()}\t{' '.join(text)} |\t{samples}\tFEMALE\n"
            for n, (text, samples) in enumerate(said, first)
        )

    for split, first, part in (("train", 100, lines[10:]), ("dev", 50, lines[:10])):
        write(folder, f"{split}.tsv", rows([(line, 1400 * len(line)) for line in part], first))
    audio = [clip.load_audio(16_000)[0] for clip in clips]
    write(
        folder, "test.tsv", rows([(c.segments[0].text, len(a)) for c, a in zip(clips, audio, strict=True)], 0)
    )
    members = {f"test/{n}.wav": audio_bytes(samples, subtype="FLOAT") for n, samples in enumerate(audio)}
    write(folder, "audio/test.tar.gz", tarball(members))


def _manual(folder, clips, lines):
    rows = []
    for number, clip in enumerate(clips, 1):
        name = f"eval_clean/KsponSpeech_E{number:05}.pcm"
        write(folder, f"ksponspeech/{name}", (clip.load_audio(16_000)[0] * 32767).astype("<i2").tobytes())
        rows.append(f"KsponSpeech_eval/{name} :: o/ {clip.segments[0].text} b/\n")
    write(folder, "ksponspeech/scripts/eval_clean.trn", "".join(rows))
    for number in range(20):
        dialog = [{"speaker": "speaker1", "utterance": line} for line in lines[number::20]]
        write(folder, f"aihub-dialogues/TL/{number}.json", json.dumps({"sessionInfo": [{"dialog": dialog}]}))


def write_mirror(mirror, kit):
    """For en, ko, zh-Hant, ga (which Whisper lacks) and war (which has only Wikipedia)."""
    github, hub = kit / "mirror/github", mirror / "huggingface"

    def lines(pattern):
        return next(github.glob(pattern)).read_text("utf-8").splitlines()

    def subtitles(name, said):
        write(mirror / SUBTITLES, f"{name}.txt.gz", gzip.compress("\n".join(said).encode()))

    speech = {"en": kit / "timit", "ko": github / "yc9701"}
    for code, config, second in (("en", "en_us", 125), ("ko", "ko_kr", 97)):
        clips = list(read_speech(speech[code], ReadOptions(language=code)))[2:]
        said = lines(f"llipl/*/server/data/{code}/*.txt")[:400] + lines("*/LASER/data/*/*/*kor-eng.kor") * (
            code == "ko"
        )
        _yodas2(hub / f"espnet/yodas2/data/{code}000", clips[:6], said[:60], second)
        _fleurs(hub / f"google/fleurs/data/{config}", clips[6:8], said[60:120])
        subtitles(code, said[220:])
        if code == "ko":
            _manual(mirror / "manual", clips[8:10], said[120:220])
    subtitles("zh_tw", lines("llipl/*/server/data/zh-TW/*.txt")[:2000])
    irish = lines("*/LASER/data/*/*/*gle-eng.gle")
    _yodas2(hub / "espnet/yodas2/data/ga000", [], irish[:60])
    _fleurs(hub / "google/fleurs/data/ga_ie", [], irish[60:120])
    # The kit has no Waray; Filipino, its relative, stands in.
    articles = [
        {"id": "1", "url": "", "title": "", "text": line}
        for line in lines("*/LASER/data/*/*/*tgl-eng.tgl")[:100]
    ]
    write(hub, "wikimedia/wikipedia/20231101.war/train-00000-of-00001.parquet", parquet(articles))
    korean = sorted(read_timings(kit / "timings/ko.youtube.jsonl"), key=lambda each: -len(each.words))
    _timings(mirror / "manual/polyplex-timings/yodas_timings.json", "ko000", korean[:1])
    _timings(mirror / "manual/polyplex-timings/word_timings.json", "ko_kr", korean[1:2])
    shutil.copytree(kit / "mirror/huggingface/Qwen", hub / "Qwen")
    (large := hub / "openai/whisper-large-v3").mkdir(parents=True)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (large / name).symlink_to(fetch_hub_file("openai/whisper-tiny", name).resolve())
