#!/usr/bin/env bash
# Every GPU test and benchmark, cut off after ten minutes. Needs CIFAR-100 in data/cifar100.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHON=${PYTHON:-python}
"$PYTHON" -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "error: there is no GPU.")'
timeout 600 bash -ec '
    "$PYTHON" -m pytest -q -k on_a_gpu
    "$PYTHON" benchmarks/speed.py --suites feeding --rounds 2
    "$PYTHON" benchmarks/speed.py --suites fixmatch mixmatch
    "$PYTHON" benchmarks/speed.py --suites fixmatch --width 8
'
