#!/usr/bin/env bash
# A pool design: every seed is the first problem of 20 chains. math_composition_199k.sh is the opposite design.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
compose build "$MATH_BANK" --anchor head --per-seed 20 -o "$DATA_DIR/math_pool_every_head.parquet" "$@"
