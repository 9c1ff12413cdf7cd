#!/usr/bin/env bash
# The pairs of control_12k.sh, one after the other with no link.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
compose build "$MATH_BANK" --limit 12000 --concatenate -o "$DATA_DIR/math_concatenated_12k.parquet" "$@"
