#!/usr/bin/env bash
# Not in the paper: links by multiples, quotients and remainders, besides differences.
export NAME=${NAME:-mixed_relations}
exec bash "$(dirname "$0")/adaptive.sh" composition.relations=mixed composition.min_depth=2 "$@"
