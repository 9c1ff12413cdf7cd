#!/usr/bin/env bash
# Not in the paper: a first run on one GPU, with a small model, short responses and adaptive chains.
export NAME=${NAME:-one_gpu} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math12k_bank.parquet}
export MODEL=${MODEL:-Qwen/Qwen3-0.6B-Base} PRESET=${PRESET:-adaptive} GPUS=${GPUS:-1}
export GPU_SETTINGS="actor_rollout_ref.actor.ppo_max_token_len_per_gpu=6144 actor_rollout_ref.rollout.gpu_memory_utilization=0.5"
exec bash "$(dirname "$0")/launch.sh" data.train_batch_size=32 data.max_response_length=2048 trainer.total_training_steps=100 "$@"
