"""How the weights of languages share the open build's size. Only `select` is read."""

import argparse
from statistics import mean

from duplex_vocab.build import Build
from duplex_vocab.config import load_config
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.process import set_up_process
from duplex_vocab.core.store import Store
from duplex_vocab.vocab.vocabulary import load_facts
from tables import print_table

SHOWN = ("ko", "ja", "zh-Hant")


def row(weights: str) -> list:
    estimate, main = map(float, weights.split(","))
    config = load_config("open").changed(search={"estimate_weight": estimate, "main_weight": main})
    build = Build(config, "open", Runner(Store()))
    next(stage for stage in build.stages() if stage == "grow")
    curve = load_facts(build.made["grow"])["size_curve"]
    at = curve["sizes"].index(config.size)
    points = {code: 100 * (rates[at] - curve["floors"][code]) for code, rates in curve["languages"].items()}
    prepared = build.report.languages.prepared
    measured = {code for code, folder in prepared.items() if load_facts(folder)["timing"] == "measured"}
    groups = [measured, set(prepared) - measured, *([code] for code in SHOWN)]
    return [estimate, main, *(f"{mean(points[code] for code in codes):.3f}" for codes in groups)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", nargs="*", default=["1,1", "0.25,4"], metavar="ESTIMATE,MAIN")
    set_up_process()
    print("Points of cut rate above the floor\n")
    header = ["estimate_weight", "main_weight", "Measured", "Estimated", *SHOWN]
    print_table(header, map(row, parser.parse_args().weights))
