#!/usr/bin/env bash
# Qwen3-30B-A3B-Base on MATH-Composition-199K, on an existing Ray cluster. The hardware settings are ours.
export NAME=${NAME:-qwen3_30b_a3b} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math_composition_199k.parquet}
export MODEL=${MODEL:-Qwen/Qwen3-30B-A3B-Base} NODES=${NODES:-4}
export GPU_SETTINGS="actor_rollout_ref.rollout.tensor_model_parallel_size=4 actor_rollout_ref.actor.fsdp_config.optimizer_offload=True
  actor_rollout_ref.actor.fsdp_config.param_offload=True"
exec bash "$(dirname "$0")/launch.sh" "$@"
