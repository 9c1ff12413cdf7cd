#!/usr/bin/env bash
# The equal-size control: 12,000 of the rows of math_composition_199k.sh, spread evenly over the tails.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
compose build "$MATH_BANK" --limit 12000 -o "$DATA_DIR/math_composition_12k.parquet" "$@"
