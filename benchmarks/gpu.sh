#!/usr/bin/env bash
# The GPU path in one go, with no network: its tests, then the benchmark on a barely trained BERT.
# It needs optk and its dev extra installed. Arguments go to speed.py, such as --squad and --text.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python -m pytest -q tests/core/model
python -m optk_cli pretrain "${RECIPE:-bert-base}" --out "$scratch/bert" \
  --set train.steps=2 --set train.batch_size=8 --set data.max_dev=8
python benchmarks/speed.py --model "$scratch/bert/model" --squad core/optk/data/sample "$@"
