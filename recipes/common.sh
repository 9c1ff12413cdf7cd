# shellcheck shell=bash
# Sourced by launch.sh, serve.sh, eval.sh and smoke.sh.
set -euo pipefail

recipes=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
venv=${recipes%/*}/.venv/bin
if [[ -z ${PYTHON:-} ]]; then
  PYTHON=python3
  if [[ -z ${VIRTUAL_ENV:-} && -x $venv/verl-compose ]]; then PYTHON=$venv/python; fi
fi
# `verl-compose recipes` puts the data sets' scripts beside the recipes, and the repository has them elsewhere.
datasets=$recipes/datasets
if [[ ! -d $datasets ]]; then datasets=${recipes%/*}/data_tools/datasets; fi

fail() {
  echo "error: $*" >&2
  exit 1
}

usage() { sed -n '2,/^[^#]/{/shellcheck/d;s/^# \{0,1\}//p}' "$0"; }

help_if_asked() { # ARGUMENTS...
  local argument
  for argument in "$@"; do
    if [[ $argument == -h || $argument == --help ]]; then
      usage
      exit
    fi
  done
}

whole_numbers() { # VARIABLE...
  local name
  for name in "$@"; do
    [[ ${!name} =~ ^[1-9][0-9]*$ ]] || fail "$name must be a whole number from 1, not ${!name}."
  done
}

is_hub_name() { [[ $1 =~ ^[[:alnum:]][[:alnum:]._-]*(/[[:alnum:]._-]+)?$ ]]; }

check_model() {
  if [[ -d $1 ]]; then
    [[ -f $1/config.json ]] || fail "$1 has no config.json. Merge a verl checkpoint first: python -m verl.model_merger."
  else
    is_hub_name "$1" || fail "$1 is neither a folder nor a hub name."
  fi
}

addresses() { # HOST FIRST_PORT COUNT, as the value of --base-url
  seq -s , -f "http://$1:%g/v1" "$2" $(($2 + $3 - 1))
}
count_gpus() { # sets GPUS to the number that are visible, unless it is set
  local devices
  if [[ -n ${GPUS:-} ]]; then return; fi
  if [[ -n ${CUDA_VISIBLE_DEVICES:-} ]]; then
    IFS=, read -ra devices <<<"$CUDA_VISIBLE_DEVICES"
    GPUS=${#devices[@]}
  else
    GPUS=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU') || fail "no GPU found. Set GPUS if there are some."
  fi
}

# Every long step is a process group of its own, so that all of it can be stopped and nothing else is.
job=''
start() {
  set -m
  "$@" </dev/null &
  set +m
}
run() {
  start "$@"
  job=$!
  wait "$job" || return
  job=
}
stop() { # GROUP
  local tenths
  kill -TERM -- "-$1" 2>/dev/null || return 0
  for ((tenths = 0; tenths < 300; tenths++)); do
    kill -0 "$1" 2>/dev/null || break
    sleep 0.1
  done
  # Workers that outlive their server would keep its GPUs.
  kill -KILL -- "-$1" 2>/dev/null || true
}
at_exit() { # FUNCTION, which is also called after a signal
  # shellcheck disable=SC2064
  trap "trap '' INT TERM HUP; $1" EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}
