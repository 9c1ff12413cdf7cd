#!/usr/bin/env bash
# Qwen3-4B-Base on MATH-Composition-199K: the paper's main experiment. For a control, set TRAIN_FILES.
export NAME=${NAME:-qwen3_4b} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math_composition_199k.parquet}
exec bash "$(dirname "$0")/launch.sh" "$@"
