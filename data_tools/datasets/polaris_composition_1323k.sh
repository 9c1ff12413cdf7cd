#!/usr/bin/env bash
# Polaris-Composition-1323K. Only its size is public; 32 chains a tail, cut to that size, is our choice.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

polaris_bank
compose build "$POLARIS_BANK" --per-seed 32 --limit 1323000 -o "$DATA_DIR/polaris_composition_1323k.parquet" "$@"
