#!/usr/bin/env bash
# The paper's curriculum: depth 1, 2, then 3. The rule for switching (saturation) and the step count are ours.
export NAME=${NAME:-stages} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math12k_bank.parquet}
export PRESET=stages
exec bash "$(dirname "$0")/launch.sh" trainer.total_training_steps=600 "$@"
