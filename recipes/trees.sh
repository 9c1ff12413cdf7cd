#!/usr/bin/env bash
# Not in the paper: a problem may be fed by several earlier ones, which takes at least three.
export NAME=${NAME:-trees}
exec bash "$(dirname "$0")/adaptive.sh" composition.shape=tree composition.min_depth=3 composition.max_depth=8 "$@"
