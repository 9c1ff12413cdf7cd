#!/usr/bin/env bash
# Not in the paper: all answers, with half of the score paid problem by problem.
# Dividing by a group's deviation would give any credit the advantage of a right answer, so that is turned off.
export NAME=${NAME:-partial_credit}
exec bash "$(dirname "$0")/all_answers.sh" composition.partial_credit=0.5 algorithm.norm_adv_by_std_in_grpo=False "$@"
