#!/usr/bin/env bash
# The composed test set: 200 MATH-500 problems as tails, 5 chains each, with no seed of the training bank.
# Also MATH-500 uncomposed, to compare with.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
held_out=("${MATH_TEST:-$MATH_500}" --exclude "$MATH_BANK" --split test)
compose build "${held_out[@]}" --max-tails 200 --per-seed 5 -o "$DATA_DIR/math500_composed.parquet" "$@"
compose build "${held_out[@]}" -o "$DATA_DIR/math500.parquet" "$@" --depth 1
