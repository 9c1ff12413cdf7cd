#!/usr/bin/env bash
# MATH-Composition-199K: every seed is the tail of 20 chains. The rules keep other pairs than the paper's model did,
# so the number of rows differs; --limit 199000 caps it.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
compose build "$MATH_BANK" --depth 2 --per-seed 20 -o "$DATA_DIR/math_composition_199k.parquet" "$@"
