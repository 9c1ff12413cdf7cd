#!/usr/bin/env bash
# The physics seeds alone, for the Mix and Math-then-Physics baselines.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "$0")/common.sh"

physics_bank
compose build "$PHYSICS_BANK" --depth 1 ${rated[@]+"${rated[@]}"} -o "$DATA_DIR/physics.parquet" "$@"
