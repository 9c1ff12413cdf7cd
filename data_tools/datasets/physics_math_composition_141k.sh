#!/usr/bin/env bash
# Physics-MATH-Composition-141K: physics first and MATH last, so the graded answer is always a MATH answer.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
physics_bank
compose build "$MATH_BANK" --heads-from "$PHYSICS_BANK" --limit 141000 ${rated[@]+"${rated[@]}"} \
  -o "$DATA_DIR/physics_math_composition_141k.parquet" "$@"
