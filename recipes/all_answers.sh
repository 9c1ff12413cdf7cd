#!/usr/bin/env bash
# Not in the paper: deep chains. Every problem's answer must be right.
export NAME=${NAME:-all_answers}
exec bash "$(dirname "$0")/adaptive.sh" composition.answer=all composition.max_depth=12 "$@"
