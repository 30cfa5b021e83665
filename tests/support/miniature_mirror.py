"""The corpora of configs/polyplex.toml in their published layouts, filled with the kit's speech and text."""

import gzip
import json
import shutil

import numpy as np

from duplex_vocab.corpora.fetch import fetch_hub_file
from duplex_vocab.corpora.read import ReadOptions, read_speech
from support.corpus_samples import audio_bytes, parquet, tarball, write

SUBTITLES = "url/object.pouta.csc.fi/OPUS-OpenSubtitles/v2024/mono"


def _video(name, clips):
    """Clips joined by pauses, at 24 kHz, with a caption each."""
    parts, captions = [], {}
    for index, clip in enumerate(clips):
        start = sum(map(len, parts)) // 240
        parts += [clip.load_audio(24_000)[0], np.zeros(7200, np.float32)]
        captions[f"{name}-{index:05}-{start:08}-{start + len(parts[-2]) // 240:08}"] = clip.segments[0].text
    captions[f"{name}-00098-00000005-00000005"] = "[Music]"
    return audio_bytes(np.concatenate(parts), 24_000), {"audio_id": name, "text": captions}


def _yodas2(folder, clips, lines):
    """Two shards to align, and a third of captions whose tarball no build should open."""
    for shard in range(2 if clips else 0):
        audio, text = _video(name := f"Y-{folder.name}_{shard}", clips[3 * shard : 3 * shard + 3])
        write(folder, f"audio/{shard:08}.tar.gz", tarball({f"./{name}.wav": audio}))
        write(folder, f"text/{shard:08}.json", json.dumps([text]))
    videos = [
        {"audio_id": f"Y{n}", "text": {f"Y{n}-00000-00000100-{100 + 9 * len(line):08}": line}}
        for n, line in enumerate(lines)
    ]
    write(folder, "text/00000002.json", json.dumps(videos))
    write(folder, "audio/00000002.tar.gz", "not a tarball")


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
    """For en, ko, zh-Hant, xh (which Whisper lacks) and haw (which has only Wikipedia)."""
    github, hub = kit / "mirror/github", mirror / "huggingface"

    def lines(pattern):
        return next(github.glob(pattern)).read_text("utf-8").splitlines()

    def subtitles(name, said):
        write(mirror / SUBTITLES, f"{name}.txt.gz", gzip.compress("\n".join(said).encode()))

    speech = {"en": kit / "timit", "ko": github / "yc9701"}
    for code, config in (("en", "en_us"), ("ko", "ko_kr")):
        clips = list(read_speech(speech[code], ReadOptions(language=code)))[2:]
        said = lines(f"llipl/*/server/data/{code}/*.txt")[:400] + lines("*/LASER/data/*/*/*kor-eng.kor") * (
            code == "ko"
        )
        _yodas2(hub / f"espnet/yodas2/data/{code}000", clips[:6], said[:60])
        _fleurs(hub / f"google/fleurs/data/{config}", clips[6:8], said[60:120])
        subtitles(code, said[220:])
        if code == "ko":
            _manual(mirror / "manual", clips[8:10], said[120:220])
    subtitles("zh_TW", lines("llipl/*/server/data/zh-TW/*.txt")[:2000])
    xhosa = lines("MicrosoftTranslator/*/*/*xho.txt")
    _yodas2(hub / "espnet/yodas2/data/xh000", [], xhosa[:60])
    _fleurs(hub / "google/fleurs/data/xh_za", [], xhosa[60:120])
    # The kit has no Hawaiian; Māori, its relative, stands in.
    articles = [
        {"id": "1", "url": "", "title": "", "text": line} for line in lines("Micro*/*/*/*mri.txt")[:100]
    ]
    write(hub, "wikimedia/wikipedia/20231101.haw/train-00000-of-00001.parquet", parquet(articles))
    shutil.copytree(kit / "mirror/huggingface/Qwen", hub / "Qwen")
    (large := hub / "openai/whisper-large-v3").mkdir(parents=True)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (large / name).symlink_to(fetch_hub_file("openai/whisper-tiny", name).resolve())
