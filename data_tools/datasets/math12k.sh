#!/usr/bin/env bash
# MATH12K: the plain baseline, and the bank that the stages and adaptive presets train on.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
compose build "$MATH_BANK" --depth 1 -o "$DATA_DIR/math12k.parquet" "$@"
