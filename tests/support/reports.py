"""Builds and saved figures that are hard to show."""

import csv
import json
import random

from duplex_vocab.core.records import Stream
from duplex_vocab.report.pages import write_pages
from duplex_vocab.report.summary import load_report
from support.toy import write_project, write_timings

HOSTILE = [
    "<script>window.hacked=1</script>",
    '"><img src=x onerror=window.hacked=1>',
    "</table></svg></title></pre><marquee>",
    "[a](javascript:hacked) ![b](x.png) **c** _d_ ~~e~~ | f",
    "``a` <b>`",
    "a\n\n# hacked\r\n- b",
    "=1+1",
    "@SUM(1)",
    "1. a\\|b\u202e\x1b[31m&amp;",
]


def hebrew_streams():
    draw = random.Random(0)
    words = ["".join(draw.choices("אבגדהוזחטיכלמנסעפצקרשת", k=draw.randint(2, 5))) for _ in range(60)]
    streams = []
    for index in range(10):
        time, timed = 0.0, []
        for word in draw.choices(words, k=300):
            lasts = len(word) * draw.uniform(0.04, 0.12)
            timed.append((word, round(time, 3), round(time + lasts, 3)))
            time += lasts
        streams.append(Stream(f"he{index}", "he", timed))
    return streams


def write_awkward_project(folder):
    keys = 'manifests = ["corpus.toml", "hebrew.toml"]\nmethod = "recipe"'
    config = write_project(
        folder, keys, "[recipe]\nword_batch = 50\nsubword_batch = 100\nsubword_model_size = 400"
    )
    write_timings(folder / "he.jsonl", hebrew_streams())
    (folder / "hebrew.toml").write_text(
        'format_version = 1\nname = "shalom"\nlicence = "CC-BY-NC-SA-4.0"\nnoncommercial = true\n'
        'credit = "Made up, by nobody"\nurl = "https://example.org/shalom"\n'
        '[[sources]]\nlanguage = "he"\nrole = "timings"\nfiles = ["he.jsonl"]\n'
    )
    return config


def saved_figures(out):
    summary, details = (
        json.loads((out / "report" / name).read_bytes()) for name in ("summary.json", "details.json")
    )
    return summary, details["languages"]


def rendered(folder, summary, details):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "summary.json").write_text(json.dumps(summary))
    (folder / "details.json").write_text(json.dumps({"format_version": 1, "languages": details}))
    write_pages(load_report(folder), folder)
    return folder


def with_text(out, text):
    """The build's figures with `text` in every place that a corpus, a manifest or a file name fills."""
    summary, details = saved_figures(out)
    summary |= {"name": text, "warnings": [text], "aligner": {"model": text, "method": "precise"}}
    summary["blocks"][text] = summary["blocks"].pop("hangul")
    summary["changed"] = {text: {"words": 2, "changed": 1, "changed_share": 0.5}}
    summary["settings"]["manifests"] = [text]
    for source in summary["sources"]:
        source |= dict.fromkeys(("name", "licence", "credit", "revision"), text) | {
            "url": f"javascript:{text}"
        }
    for code, figures in summary["languages"].items():
        figures |= {"name": text, "warnings": [text], "references": {text: dict(figures)}}
        own = details[code]
        for entry in own["most_cut"]["before"] + own["most_cut"]["after"]:
            entry |= {"word": text, "tokens_before": [text, "<0x41>"], "tokens_after": [text]}
        own["review"]["rare"] = {"total": 1, "tokens": [[text, 1]]}
        for entry in own["added"]:
            entry["token"] = text
        for example in own["examples"]:
            example["words"] = [text] * len(example["words"])
            example["before"]["tokens"] = [[text] * len(each) for each in example["before"]["tokens"]]
    return summary, details


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
