#!/usr/bin/env bash
# Every GPU test and benchmark, from a checkout whose test and benchmark dependencies are
# installed. Each part has a time limit, so that all of it ends within ten minutes.
# Usage: [PARTS='tests encoder'] benchmarks/gpu.sh [FOLDER FOR THE LOGS] [FOLDER OF WHEELS TO INSTALL FIRST]
set -uo pipefail
cd "$(dirname "$0")/.."
logs=${1:-$(mktemp -d)}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 MNE_LUNA_TEST_HUGE=1
if [[ -n ${2:-} ]]; then
  site=$(mktemp -d)
  python3 -m pip install --quiet --no-index --no-deps --target "$site" "$2"/*.whl || exit
  PYTHONPATH=$PYTHONPATH:$site
fi
python3 -c 'import torch; assert torch.cuda.is_available(), "torch sees no GPU"' || exit

status=0
part() {
  [[ ${PARTS:-$1} == *$1* ]] || return 0
  timeout "$2" python3 "${@:3}" 2>&1 | tee "$logs/$1.log" || { status=1; echo "FAILED: $1"; }
}
part tests 110 -m pytest -q -o addopts= --tb=short --continue-on-collection-errors -k 'cuda or gpu or nccl'
part throughput 50 benchmarks/throughput.py
part encoder 120 benchmarks/encoder.py
part pretraining 140 benchmarks/pretraining.py
part estimators 70 benchmarks/everything.py estimators
exit $status
