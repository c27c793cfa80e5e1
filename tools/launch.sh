#!/usr/bin/env bash
# Shared by dist_train.sh and dist_test.sh: launch.sh PROCESSES SCRIPT [ARGUMENT...]
set -euo pipefail
tools=$(dirname "$0")
export PYTHONPATH="$tools/..${PYTHONPATH:+:$PYTHONPATH}"
exec "${PYTHON:-python}" -m hiermatch_mm.cli.launch \
    --nnodes="${NNODES:-1}" \
    --node-rank="${NODE_RANK:-0}" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" \
    --master-port="${PORT:-29500}" \
    --nproc-per-node="$1" \
    "$tools/$2" "${@:3}" --launcher pytorch
