#!/usr/bin/env bash
# Only the seeds that a checkpoint always solves: alone, and composed. Serve the checkpoint, and set BASE_URL and
# PROBE_MODEL; or run `verl-compose probe` on the bank first.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

math_bank
probe "$MATH_BANK"
compose build "$MATH_BANK" --min-pass-rate 1 ${rated[@]+"${rated[@]}"} -o "$DATA_DIR/math_solved_composition.parquet" "$@"
compose build "$MATH_BANK" --min-pass-rate 1 ${rated[@]+"${rated[@]}"} -o "$DATA_DIR/math_solved.parquet" "$@" --depth 1
