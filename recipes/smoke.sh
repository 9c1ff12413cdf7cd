#!/usr/bin/env bash
# A first hour on a GPU: a small model is trained for three steps, resumed for a fourth, merged, served and evaluated.
# The last line is PASS or FAULT. Arguments are verl overrides.
#
#   MODEL    default Qwen/Qwen2.5-0.5B-Instruct           DEVICE    gpu (default) or cpu, with a toy model
#   SEEDS    problems and answers (default: easy sums)    RUN_DIR   a new folder (default runs/smoke-TIME)
#   TIMEOUT  seconds for each phase, default 1500         GPUS      default 1; and the rest of launch.sh's and eval.sh's
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

help_if_asked "$@"
: "${DEVICE:=gpu}" "${GPUS:=1}" "${TIMEOUT:=1500}" "${RUN_DIR:=runs/smoke-$(date +%Y%m%dT%H%M%S)}"
whole_numbers TIMEOUT GPUS
[[ $DEVICE == gpu || $DEVICE == cpu ]] || fail "DEVICE must be gpu or cpu, not $DEVICE."
[[ ${DRY_RUN:-0} == 0 ]] || fail "smoke.sh has no DRY_RUN: it is itself the trial."
[[ ! -e $RUN_DIR/checkpoints ]] || fail "$RUN_DIR holds a run already. Give a new RUN_DIR."
mkdir -p "$RUN_DIR/logs"
RUN_DIR=$(CDPATH='' cd -- "$RUN_DIR" && pwd)
checks=("$PYTHON" "$recipes/smoke.py")

clean_up() { if [[ -n $job ]]; then stop "$job"; fi; }
at_exit clean_up

phase() { # NAME COMMAND...
  local name=$1 log=$RUN_DIR/logs/$1.log began=$SECONDS status=0
  shift
  # In the foreground, so that the command stays in the process group that we stop.
  run timeout --foreground --kill-after 40 "$TIMEOUT" "$@" >"$log" 2>&1 || status=$?
  if ((status == 0)); then
    echo "ok  $name, $((SECONDS - began)) s"
    return
  fi
  tail -n 25 "$log"
  echo "FAULT in $name: $("${checks[@]}" cause "$log" "$status" || echo "$PYTHON does not run.") See $log"
  exit 1
}

sizes=(data.train_batch_size=16 data.max_prompt_length=1024 data.max_response_length=512)
if [[ $DEVICE == cpu ]]; then
  : "${MODEL:=$RUN_DIR/toy}"
  sizes=(data.train_batch_size=4 data.max_prompt_length=1024 data.max_response_length=64)
fi
export DEVICE GPUS RUN_DIR PYTHON MODEL=${MODEL:-Qwen/Qwen2.5-0.5B-Instruct} NAME=smoke PRESET=adaptive
export TRAIN_FILES=$RUN_DIR/bank.parquet VAL_FILES=$RUN_DIR/test.parquet
train=(
  bash "$recipes/one_gpu.sh" "${sizes[@]}" trainer.save_freq=1 trainer.test_freq=3 trainer.val_before_train=False
  actor_rollout_ref.rollout.val_kwargs.n=1 composition.max_gen_batches=4 composition.on_starved=fill "$@"
)

echo "Logs are in $RUN_DIR/logs"
phase install "${checks[@]}" install "$DEVICE" "$GPUS"
phase data "${checks[@]}" data "$RUN_DIR" "$MODEL" "${SEEDS:-}"
phase training "${train[@]}" trainer.total_training_steps=3
phase metrics "${checks[@]}" trained "$RUN_DIR"
phase resume "${train[@]}" trainer.total_training_steps=4
phase state "${checks[@]}" resumed "$RUN_DIR"
if [[ $DEVICE == cpu ]] && ! PATH=$PATH:$venv command -v vllm >/dev/null; then
  phase merge "$PYTHON" -m verl.model_merger merge --backend fsdp --target_dir "$RUN_DIR/merged" \
    --local_dir "$RUN_DIR/checkpoints/global_step_4/actor"
  echo "PASS: training, validation, resume and merging work. Serving and evaluation were not tried, for lack of vLLM."
  exit
fi
phase evaluation bash "$recipes/eval.sh" "$RUN_DIR" "$VAL_FILES" -n 2 --max-tokens 512 -o "$RUN_DIR/results"
echo "PASS: training, validation, resume, merging, serving and evaluation work."
