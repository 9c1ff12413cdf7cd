#!/usr/bin/env bash
# MATH-Composition-Depth3. The paper gives no size; 20 chains a tail, as at depth 2, is our choice.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
compose build "$MATH_BANK" --depth 3 --per-seed 20 -o "$DATA_DIR/math_composition_depth3.parquet" "$@"
