#!/usr/bin/env bash
# Cross-domain composition: a physics problem first, a MATH problem last.
export NAME=${NAME:-physics_math} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/physics_math_composition_141k.parquet}
exec bash "$(dirname "$0")/launch.sh" "$@"
