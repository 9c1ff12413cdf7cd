#!/usr/bin/env bash
# A verl user's own script, sized for a toy model. It knows nothing of verl-composition.
set -x

exec python3 -m verl.trainer.main_ppo \
    algorithm.adv_estimator=grpo \
    data.train_files="[data/gsm8k/train.parquet,data/chat/train.parquet]" \
    data.val_files=data/gsm8k/test.parquet \
    +data.cache_dir=cache \
    data.train_batch_size=8 \
    data.max_prompt_length=512 \
    data.max_response_length=4 \
    data.filter_overlong_prompts=True \
    data.truncation=error \
    actor_rollout_ref.model.path=model \
    actor_rollout_ref.actor.optim.lr=1e-6 \
    actor_rollout_ref.actor.ppo_mini_batch_size=8 \
    actor_rollout_ref.rollout.n=4 \
    reward.custom_reward_function.path="$(dirname "$0")/reward.py" \
    algorithm.use_kl_in_reward=False \
    trainer.critic_warmup=0 \
    trainer.logger="[console,file]" \
    trainer.project_name=grpo_example \
    trainer.experiment_name=gsm8k \
    trainer.default_local_dir=checkpoints \
    trainer.rollout_data_dir=rollouts \
    trainer.val_before_train=False \
    trainer.n_gpus_per_node=1 \
    trainer.nnodes=1 \
    trainer.save_freq=20 \
    trainer.test_freq=20 \
    trainer.total_epochs=1 "$@"
