#!/usr/bin/env bash
# Every GPU test and benchmark, from a checkout whose test and benchmark dependencies are
# installed. Usage: benchmarks/gpu.sh [FOLDER FOR THE LOGS]
set -uo pipefail
cd "$(dirname "$0")/.."
logs=${1:-$(mktemp -d)}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 MNE_LUNA_TEST_HUGE=1
python3 -c 'import torch; assert torch.cuda.is_available(), "torch sees no GPU"' || exit

status=0
python3 -m pytest -q tests/model tests/inference tests/training/test_pretrain.py 2>&1 | tee "$logs/tests.log" || status=1
python3 benchmarks/embedding.py 2>&1 | tee "$logs/embedding.log" || status=1
python3 benchmarks/pretraining.py 2>&1 | tee "$logs/pretraining.log" || status=1
exit $status
