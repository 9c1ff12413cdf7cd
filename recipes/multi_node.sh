#!/usr/bin/env bash
# qwen3_4b.sh on a Ray cluster that is already running, which it neither starts nor stops. Run it on one of the
# nodes. Each needs the same install and the same data and model paths, and RUN_DIR must be on a disk that all share.
# The workers get this shell's HF_* variables, such as HF_HOME and HF_TOKEN.
export NAME=${NAME:-multi_node} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math_composition_199k.parquet}
export NODES=${NODES:-2}
exec bash "$(dirname "$0")/launch.sh" "$@"
