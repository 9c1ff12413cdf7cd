#!/usr/bin/env bash
# Qwen3-14B-Base on MATH-Composition-199K.
export NAME=${NAME:-qwen3_14b} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math_composition_199k.parquet}
export MODEL=${MODEL:-Qwen/Qwen3-14B-Base}
exec bash "$(dirname "$0")/launch.sh" "$@"
