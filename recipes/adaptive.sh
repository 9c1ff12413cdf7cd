#!/usr/bin/env bash
# Not in the paper: compose during training, at the depth that the policy needs, and ask for every answer.
export NAME=${NAME:-adaptive} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math12k_bank.parquet}
export PRESET=adaptive
exec bash "$(dirname "$0")/launch.sh" "$@"
