#!/usr/bin/env bash
# Not in the paper: all answers, with half of the score paid problem by problem.
export NAME=${NAME:-partial_credit}
exec bash "$(dirname "$0")/all_answers.sh" composition.partial_credit=0.5 "$@"
