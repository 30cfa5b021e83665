#!/usr/bin/env bash
# Installs the last commit as a user would, and runs it outside the checkout. Run by `make check-install`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export DUPLEX_VOCAB_CACHE=$scratch/cache

"${PYTHON:-python3}" -m venv venv
source venv/bin/activate
pip install --quiet "${1:-git+file://$root}"
python -c 'import importlib.util, sys; sys.exit(importlib.util.find_spec("torch") and "torch was installed")'

timings=$root/data_manifests/tables/is.spjallromur.words.tsv.xz
duplex-vocab build quickstart --languages fr,hi
duplex-vocab measure "$timings" --tokenizer build/quickstart
duplex-vocab extend --tokenizer build/quickstart --language is --timings "$timings" --out icelandic
