#!/usr/bin/env bash
# Not in the paper: deep chains. Every problem's answer must be right, so skipping one pays nothing.
export NAME=${NAME:-all_answers}
exec bash "$(dirname "$0")/adaptive.sh" composition.answer=all composition.max_depth=12 "$@"
