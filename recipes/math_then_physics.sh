#!/usr/bin/env bash
# The Math-then-Physics baseline: plain MATH, then plain physics. The step counts are ours.
export NAME=${NAME:-math_then_physics} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math12k.parquet:${DATA_DIR:-data}/physics.parquet}
export PRESET=stages
exec bash "$(dirname "$0")/launch.sh" 'composition.stage_steps=[250]' trainer.total_training_steps=500 "$@"
