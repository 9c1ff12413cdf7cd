#!/usr/bin/env bash
# The paper's baseline: the plain MATH12K problems, also with dynamic sampling. For another size, set MODEL.
export NAME=${NAME:-baseline} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math12k.parquet}
exec bash "$(dirname "$0")/launch.sh" "$@"
