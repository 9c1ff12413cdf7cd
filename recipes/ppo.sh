#!/usr/bin/env bash
# Not in the paper: PPO with a critic, on adaptive chains. The critic's settings are ours.
export NAME=${NAME:-ppo} TRAIN_FILES=${TRAIN_FILES:-${DATA_DIR:-data}/math12k_bank.parquet}
export PRESET=${PRESET:-adaptive}
exec bash "$(dirname "$0")/launch.sh" algorithm.adv_estimator=gae critic.optim.lr=1e-5 \
  "critic.model.path=\${actor_rollout_ref.model.path}" "$@"
