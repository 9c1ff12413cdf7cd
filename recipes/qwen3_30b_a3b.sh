#!/usr/bin/env bash
# Qwen3-30B-A3B-Base on MATH-Composition-199K, on an existing Ray cluster.
export NAME=${NAME:-qwen3_30b_a3b} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math_composition_199k.parquet}
export MODEL=${MODEL:-Qwen/Qwen3-30B-A3B-Base} NODES=${NODES:-4}
exec bash "$(dirname "$0")/launch.sh" "$@"
