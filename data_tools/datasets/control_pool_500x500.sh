#!/usr/bin/env bash
# A pool design: every pair of 500 first problems and 500 last ones.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
compose build "$MATH_BANK" --max-heads 500 --max-tails 500 --per-seed 500 -o "$DATA_DIR/math_pool_500x500.parquet" "$@"
