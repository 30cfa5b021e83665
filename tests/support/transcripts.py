"""One invented conversation, in the layouts that corpora, services and people write."""

import numpy as np

from support.corpus_samples import audio_bytes, write
from support.misreads import as_textgrid

TURNS = [
    ("Ann Lée", 0.5, 2.3, "the kettle is on"),
    ("Bo Ek", 2.8, 4.1, "bring two cups"),
    ("Ann Lée", 4.5, 6.4, "we have no crème"),
    ("Bo Ek", 6.8, 8.8, "black tea will do"),
]
SPANS = [turn[1:3] for turn in TURNS]
SAID = [turn[3] for turn in TURNS]
MONO, STEREO = (audio_bytes(np.zeros((9 * 4000, channels)), 4000) for channels in (1, 2))


def each(template, between="\n", head="", tail=""):
    """Fills in each turn. Capitals: S and E are milliseconds, M and N whole seconds, A and K the side."""
    rows = (
        template.format(
            name=name, first=name.split()[0], s=s, e=e, d=round(e - s, 2), w=w, n=n + 1, S=round(s * 1000),
            E=round(e * 1000), M=int(s), N=int(e) + 1, A="AB"[n % 2], K=n % 2 + 1, z=n % 2,
        )
        for n, (name, s, e, w) in enumerate(TURNS)
    )  # fmt: skip
    return head + between.join(rows) + tail


def _tier(name):
    annotation = (
        '<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{0}" TIME_SLOT_REF1="s{0}" TIME_SLOT_REF2="e{0}">'
        "<ANNOTATION_VALUE>{1}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
    )
    own = (annotation.format(n, turn[3]) for n, turn in enumerate(TURNS, 1) if turn[0] == name)
    return f'<TIER TIER_ID="tx@{name[0]}" PARTICIPANT="{name}">{"".join(own)}</TIER>'


_CUE = "{n}\n00:00:0{s}00 --> 00:00:0{e}00\n"
# Each turn has a start, an end and a speaker.
WITH_SPANS = {
    "fisher.txt": each("{s} {e} {A}: (( {w} )) [noise] ", "\n\n", "# fe_03_00001.sph\n# Typed in\n\n"),
    "callhome.txt": each("{s} {e} {A}1: {{breath}} <English {w}>", "\n\n").replace(" two ", "\n%two "),
    "ldc.tdf": each(
        "call.sph\t{z}\t{s}\t{e}\tspeaker{K}\tmale\tnative\t{w}\t0\t{n}\t-1\t\t",
        head="file;unicode\tchannel;int\tstart;float\tend;float\n;;MM sectionBoundaries\t[0.0]\n",
    ),
    "coraal.txt": each("{n}\tDCB_se{K}\t{s}\t{w}\t{e}", head="Line\tSpkr\tStTime\tContent\tEnTime\n"),
    "santa-barbara.trn": each("{s} {e}\t{first}:\t{w}"),
    "magicdata.txt": each("[{s},{e}]\tG000{K}\t女,普通话\t{w}"),
    "magicdata-spaces.txt": each("[{s},{e}] G000{K} female {w}"),
    "gender.txt": each("{s} {e} {first} male {w}"),
    "full-names.txt": each("{s} {e} {name}: ... {w}"),
    "joined.txt": each("\ufeff{s} {e} {A}: {w}"),
    "codes.txt": each("{s} {e} O{K} {w}"),
    "names.txt": each("{s} {e} {first} {w}"),
    "name-first.txt": each("SPEAKER_0{z} {s} {e} {w}"),
    "diarized.txt": each("[{s} - {e}] SPEAKER_0{z}: {w}"),
    "diarized-after.txt": each("SPEAKER_0{z} [{s}s-{e}s]: {w}"),
    "utterance-ids.txt": each("call_{A}_000{n} {s} {e} {w}"),
    "like-stm.txt": each("call {K} {first} {s} {e} {w}"),
    "pipes.txt": each("{s}|{e}|{first}|{w}"),
    "semicolons.txt": each("{s};{e};{first};{w}").replace(".", ","),
    "audacity.txt": each("{s}00000\t{e}00000\t{A}: {w}"),
    "elan-export.txt": each("{first}\t\t00:00:0{s}00\t{s}\t00:00:0{e}00\t{e}\t00:00:0{d}00\t{d}\t{w}"),
    "milliseconds.txt": each("{S}\t{E}\t{first}\t{w}"),
    "teams-old.txt": each("0:0:{s}00 --> 0:0:{e}00\n{name}\n{w}"),
    "zoom.vtt": each(_CUE + "{name}: {w}", "\n\n", "WEBVTT\n\n"),
    "teams.vtt": each("3f2a/" + _CUE + "<v {name}>{w}</v>", "\n\n", "WEBVTT\n\n"),
    "brackets.srt": each(_CUE + "[{name}] {w}", "\n\n"),
    "own-line.srt": each(_CUE + "Speaker {K}\n{w}", "\n\n"),
    "call.stm": each("call {K} {first} {s} {e} {w}"),
    "talkbank.cha": each(
        "*{A}:\t&=laughs <{w}> [!] (.) \x15{S}_{E}\x15\n%mor:\tn|cup", head="@UTF8\n@Begin\n", tail="\n@End"
    ).replace(" two ", "\n\ttwo@s:eng "),
    "praat.TextGrid": as_textgrid(
        *((name, [(w, s, e) for who, s, e, w in TURNS if who == name]) for name in ("Ann Lée", "Bo Ek")),
        ("comments", [("a door", 1, 2)]),
    ),
    "elan.eaf": "<ANNOTATION_DOCUMENT><TIME_ORDER>"
    + each(
        '<TIME_SLOT TIME_SLOT_ID="s{n}" TIME_VALUE="{S}"/><TIME_SLOT TIME_SLOT_ID="e{n}" TIME_VALUE="{E}"/>'
    )
    + f"</TIME_ORDER>{_tier('Ann Lée')}{_tier('Bo Ek')}</ANNOTATION_DOCUMENT>",
    "header.csv": each("{first},{s},{e},{w}", head="Speaker,Start Time,End Time,Text\n"),
    "no-header.csv": each('{s},{e},{first},"{w}"'),
    "quoted.txt": each('"{s}"\t"{e}"\t"{first}"\t"{w}"'),
    "no-break.srt": each(_CUE + "{name} : {w}", "\n\n").replace(" ", "\u00a0"),
    "durations.tsv": each("{z}\t{s}\t{d}\t{w}", head="channel\tstart\tduration\ttext\n"),
    "lines.jsonl": each('{{"speaker":"{first}","start":{s},"end":{e},"text":"{w}"}}'),
    "chime.json": each(
        '{{"speaker":"{first}","start_time":"0:00:0{s}","end_time":"0:00:0{e}","words":"{w}"}}', ",", "[", "]"
    ),
    "turns.json": each(
        '{{"speaker_id":"{first}","start_ms":{S},"end_ms":{E},"transcript":"{w}"}}', ",", '{"turns":[', "]}"
    ),
}
# Each has a speaker, and a start in whole seconds.
WITH_STARTS = {
    "otter.txt": each(
        "Speaker {K}  0:0{M}  \n{w}",
        "\n\n",
        "Tea\nMon, Mar 01, 2024 10:00AM • 0:09\nSUMMARY KEYWORDS\nkettle, cups\nSPEAKERS\nSpeaker 1\n\n",
        "\n\nTranscribed by https://otter.ai",
    ),
    "teams.txt": each(
        "Lee, {first} (Ext)   0:0{M}\n{w}",
        "\n\n",
        "Sync-20240301_100000-Meeting Recording\nMarch 1, 2024, 10:00AM\n9s\n\nAnn started transcription\n\n",
        "\n\nAnn stopped transcription",
    ),
    "teams-page.txt": each("{name}\n0:0{M}\n{w}"),
    "teams-brackets.txt": each("[0:0{M}] {name}\n{w}"),
    "fathom.txt": each("0:0{M} - {name} (example.com)\n  {w}", "\n\n"),
    "zoom.txt": each("00:00:0{M} {name}: {w}"),
    "rev.txt": each("{name} (00:0{M}):\n{w}", "\n\n"),
    "sonix.txt": each("{name}: [00:00:0{M}] {w}", "\n\n"),
    "descript.md": each("[00:00:0{M}] **{name}:** {w}", "\n\n"),
    "frames.txt": each("[00:00:0{M}:12] {first}: {w}"),
    "clova.txt": each("참석자 {K} 00:0{M}\n{w}", "\n\n", tail="\n\nclovanote.naver.com"),
    "tencent.txt": each("说话人{K}(00:00:0{M}): {w}"),
    "lower-case.txt": each("{first} lee  0:0{M}\n{w}").lower(),
}
# Each has a speaker, and no time of the recording.
WITHOUT_TIMES = {
    "meet.txt": each(
        "{name}: {w}",
        head="Tea - Transcript\nAttendees\nAnn Lée, Bo Ek\nTranscript\nThis may contain errors.\n",
        tail="\n00:05:00\nMeeting ended after 00:05:09",
    ),
    "footer.txt": each("{first}: {w}", tail="\n\nEND OF INTERVIEW"),
    "numbered.txt": each("0{n} {first}: {w}"),
    "heading.txt": each("{first}: {w}", head="Date: 1 March\nParticipants: Ann, Bo\n"),
    "zoom-captions.txt": each("[{name}] 14:02:0{M}\n{w}", "\n\n"),
    "dated.txt": each("2024-03-01 00:00:0{M} {first}: {w}"),
    "morning.txt": each("[0:0{M} AM] {name}: {w}"),
    "f4.txt": each("{first}: {w} #00:00:0{N}-3#", "\n\n"),
    "dialog-acts.txt": each("{A}.{n} utt1: {w}"),
    "dashes.txt": each("{first} - {w}"),
    "tabs.txt": each("{first}\t{w}"),
    "own-line.txt": each("{name}\n{w}", "\n\n"),
    "brackets.txt": each("[{first}] {w}"),
}
KALDI = {
    "data/wav.scp": "call-A sph2pipe -f wav -p -c 1 /gone/call.wav |\ncall-B sox call.wav -t wav - remix 2 |",
    "data/segments": each("u{n} call-{A} {s} {e}"),
    "data/text": each("u{n} {w}"),
    "data/utt2spk": each("u{n} {first}"),
    "call.wav": STEREO,
}


def write_all(folder, files):
    for name, content in files.items():
        write(folder, name, content)
    return folder
