#!/usr/bin/env bash
# Every training recipe runs launch.sh, which has the paper's GRPO settings. A recipe's own first lines say what it
# changes. Arguments are verl overrides, and win over both.
#
#   NAME           the run's name                       PRESET   static, stages or adaptive
#   MODEL          hub name or folder                   DEVICE   gpu (default) or cpu
#   TRAIN_FILES    paths, separated by ":"              GPUS     on each node (default 8)
#   VAL_FILES      default: AIME24 and AIME25           NODES    default 1
#   DATA_DIR       default ./data                       PYTHON   the interpreter that has verl
#   RUN_DIR        default ./runs/NAME                  DRY_RUN  1 prints verl's arguments; check checks them
#   BILLIONS       of parameters (default: by MODEL)    GPU_GIB  a card's memory (default 79)
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"
help_if_asked "$@"

arguments=("$@")
given() { # whether the caller set this key
  local argument
  for argument in ${arguments[@]+"${arguments[@]}"}; do
    if [[ $argument =~ ^\+{0,2}"$1"= ]]; then return 0; fi
  done
  return 1
}

setting() { # KEY: the value that wins
  local argument value=
  for argument in "${settings[@]}" ${arguments[@]+"${arguments[@]}"}; do
    if [[ $argument =~ ^\+{0,2}"$1"=(.*) ]]; then value=${BASH_REMATCH[1]//[\'\"]/}; fi
  done
  printf %s "$value"
}

absolute() { # Ray's workers do not start in this folder
  if [[ $1 == /* ]]; then printf %s "$1"; else printf %s "$PWD/${1#./}"; fi
}

quoted() { # one string in Hydra's grammar
  local apostrophe="'" escaped="\\'"
  printf "'%s'" "${1//"$apostrophe"/$escaped}"
}

how_to_build() { # PATH: each data set's script is named after its file
  local name=${1##*/} script
  name=${name%.parquet} script=$datasets/${name%_bank}.sh
  if [[ -f $script ]]; then echo "Run $script"; else echo "Build it with a script in $datasets"; fi
}

how_to_fetch() { echo "Run: verl-compose eval-sets aime24 aime25 -o '$DATA_DIR/eval'"; }

add_files() { # KEY VARIABLE PATHS REMEDY_FUNCTION
  if given "$1"; then return; fi
  local paths path list=
  IFS=: read -ra paths <<<"$3"
  [[ -n $3 ]] || fail "$2 is not set."
  for path in "${paths[@]}"; do
    [[ -f $path ]] || fail "$path does not exist. $("$4" "$path"), or set $2."
    list+=${list:+,}$(quoted "$(absolute "$path")")
  done
  settings+=("$1=[$list]")
}

: "${NAME:=composition}" "${PRESET:=static}" "${MODEL:=Qwen/Qwen3-4B-Base}" "${DEVICE:=gpu}" "${DATA_DIR:=data}"
: "${GPUS:=8}" "${NODES:=1}" "${VAL_FILES:=$DATA_DIR/eval/aime24.parquet:$DATA_DIR/eval/aime25.parquet}"
RUN_DIR=$(absolute "${RUN_DIR:-runs/$NAME}")

[[ $DEVICE == gpu || $DEVICE == cpu ]] || fail "DEVICE must be gpu or cpu, not $DEVICE."
[[ $GPUS =~ ^[1-9][0-9]*$ && $NODES =~ ^[1-9][0-9]*$ ]] || fail "GPUS and NODES must be whole numbers from 1."
[[ ${DRY_RUN:=0} =~ ^(0|1|check)$ ]] || fail "DRY_RUN must be 1 or check, not $DRY_RUN."
check_model "$MODEL"
if [[ -d $MODEL ]]; then MODEL=$(absolute "$MODEL"); fi
"$PYTHON" -S -c '' || fail "$PYTHON does not run: set PYTHON to the interpreter that has verl."

A=actor_rollout_ref
settings=()
given composition || settings+=("+composition=$PRESET")
add_files data.train_files TRAIN_FILES "${TRAIN_FILES:-}" how_to_build
add_files data.val_files VAL_FILES "$VAL_FILES" how_to_fetch

settings+=(
  # As the paper states them. The preset supplies dynamic sampling and the 0 or 1 reward.
  algorithm.adv_estimator=grpo algorithm.norm_adv_by_std_in_grpo=True algorithm.use_kl_in_reward=False
  "$A.actor.use_kl_loss=False" "$A.actor.loss_agg_mode=token-mean"
  data.train_batch_size=256 "$A.actor.ppo_mini_batch_size=\${data.train_batch_size}"
  "$A.actor.optim.lr=1e-6" "$A.actor.optim.lr_warmup_steps_ratio=0"
  "$A.rollout.n=8" "$A.rollout.temperature=1" "$A.rollout.top_p=1" "$A.rollout.top_k=-1"
  data.max_response_length=16384
  "$A.rollout.val_kwargs.do_sample=True" "$A.rollout.val_kwargs.temperature=0.6"
  "$A.rollout.val_kwargs.top_p=0.95" "$A.rollout.val_kwargs.top_k=20"

  # Ours: the paper leaves these unstated.
  "$A.actor.clip_ratio_low=0.2" "$A.actor.clip_ratio_high=0.2" "$A.actor.entropy_coeff=0"
  "$A.actor.optim.weight_decay=0.01" "$A.actor.optim.clip_grad=1"
  algorithm.rollout_correction.rollout_is=token algorithm.rollout_correction.rollout_is_threshold=2.0
  "$A.rollout.calculate_log_probs=True"
  data.max_prompt_length=2048 data.seed=1
  trainer.total_training_steps=250 trainer.save_freq=25 trainer.test_freq=25 "$A.rollout.val_kwargs.n=8"
  trainer.max_actor_ckpt_to_keep=2 "trainer.max_critic_ckpt_to_keep=\${trainer.max_actor_ckpt_to_keep}"

  "$A.model.path=$(quoted "$MODEL")"
  trainer.project_name=verl-composition "trainer.experiment_name=$(quoted "$NAME")"
  "trainer.default_local_dir=$(quoted "$RUN_DIR/checkpoints")" "hydra.run.dir=$(quoted "$RUN_DIR/hydra")"
  "trainer.logger=[console]"
  # A running cluster does not inherit HF_HOME or HF_TOKEN from this shell. The plugin sends them, and logs no value.
  "composition.pass_env=['HF_*']"
)
if [[ $(setting trainer.v1.trainer_mode) == separate_async ]] && ! given "$A.actor.ppo_mini_batch_size"; then
  settings+=(trainer.v1.separate_async.parameter_sync_step=1) # one update for each batch, as in the other modes
fi

module=verl_composition.cpu
needed=(verl verl_composition transfer_queue)
if [[ $DEVICE == gpu ]]; then
  module=verl.trainer.main_ppo
  read -rd '' -a own <<<"${GPU_SETTINGS:-}" || true # a recipe's own, which a CPU run must not get
  settings+=(
    "trainer.n_gpus_per_node=$GPUS" "trainer.nnodes=$NODES"
    "$A.actor.use_dynamic_bsz=True" "$A.actor.ppo_max_token_len_per_gpu=20480"
    "$A.rollout.name=vllm" "$A.rollout.gpu_memory_utilization=0.7"
    ${own[@]+"${own[@]}"}
  )
  sized=$("$PYTHON" -S "$recipes/hardware.py" "${settings[@]}" "$@")
  if [[ -n $sized ]]; then mapfile -t -O "${#settings[@]}" settings <<<"$sized"; fi
  engine=$(setting "$A.rollout.name")
  if [[ $engine == vllm || $engine == sglang ]]; then needed+=("$engine"); fi
  if [[ $sized == *.megatron.* ]]; then needed+=(megatron); fi
elif [[ $(setting model_engine) != @(dp|) ]]; then
  fail "model_engine=$(setting model_engine) needs GPUs. DEVICE=cpu trains with FSDP."
elif [[ $NODES != 1 && -n ${RAY_ADDRESS:-} ]]; then
  settings+=("trainer.nnodes=$NODES")
fi
if [[ $(setting trainer.nnodes) != @(1|) ]] && ! given ray_kwargs.ray_init.address; then
  # Without an address, Ray would start a cluster of one node and verl would find too few GPUs.
  settings+=("+ray_kwargs.ray_init.address=$(quoted "${RAY_ADDRESS:-auto}")")
fi

if [[ $DRY_RUN == 1 ]]; then
  printf '%s\n' "${settings[@]}" "$@"
  exit
fi
if [[ $DRY_RUN == check && $DEVICE == cpu ]]; then fail "DRY_RUN=check checks the settings for GPUs, and needs none. Leave DEVICE unset."; fi
# A login node need not have the engines.
if [[ $DRY_RUN == check ]]; then module=verl_composition.plugin needed=("${needed[@]:0:3}"); fi
"$PYTHON" - "${needed[@]}" <<'PYTHON' || fail "set PYTHON to another interpreter, or see docs/recipes.md (\`verl-compose docs\` copies the manual out)."
import sys
from importlib.util import find_spec

if missing := [name for name in sys.argv[1:] if find_spec(name) is None]:
    sys.exit(f"{sys.executable} lacks {', '.join(missing)}." + " Without a GPU, set DEVICE=cpu." * ("vllm" in missing))
PYTHON
exec "$PYTHON" -m "$module" "${settings[@]}" "$@"
