#!/usr/bin/env bash
# The Mix baseline: plain MATH and physics together, for as many updates as math_then_physics.sh makes.
export NAME=${NAME:-mix} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math12k.parquet:${DATA_DIR:-data}/physics.parquet}
exec bash "$(dirname "$0")/launch.sh" trainer.total_training_steps=500 "$@"
