#!/usr/bin/env bash
# Merge a checkpoint, serve it with vLLM, evaluate it with the paper's settings, and stop the server.
#
#   recipes/eval.sh CHECKPOINT [arguments of `verl-compose eval`, such as: aime24 aime25 -n 8 -o DIR]
#
# CHECKPOINT is a run's folder (its latest step), a global_step_N folder, a Hugging Face folder or a hub name.
#
#   PYTHON         the interpreter that has verl        PORT        default: a free one
#   START_TIMEOUT  seconds, default 1800                SERVE_ARGS  more arguments for vLLM
#   MERGE_ARGS     more arguments for verl's merger     TP and the other variables of serve.sh
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

if [[ $# == 0 || $1 == -* ]]; then
  sed -n '2,/^set /s/^# \{0,1\}//p' "${BASH_SOURCE[0]}"
  [[ ${1:-} == -h || ${1:-} == --help ]] || exit 2
  exit
fi
checkpoint=$1
shift

checkout=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ -z ${PYTHON:-} ]]; then
  PYTHON=python3
  if [[ -z ${VIRTUAL_ENV:-} && -x $checkout/.venv/bin/python ]]; then PYTHON=$checkout/.venv/bin/python; fi
fi
: "${START_TIMEOUT:=1800}"
[[ $START_TIMEOUT =~ ^[1-9][0-9]*$ ]] || fail "START_TIMEOUT must be a whole number of seconds."
[[ ${PORT:-1} =~ ^[1-9][0-9]{0,4}$ ]] || fail "PORT must be a port number."
read -ra serve_args <<<"${SERVE_ARGS:-}"
read -ra merge_args <<<"${MERGE_ARGS:-}"

# What to serve.
backend=
if [[ -d $checkpoint ]]; then
  model=$(CDPATH='' cd -- "$checkpoint" && pwd -P)
  if [[ ! -f $model/config.json && -d $model/checkpoints ]]; then model+=/checkpoints; fi
  if [[ -f $model/latest_checkpointed_iteration.txt ]]; then
    model+=/global_step_$(<"$model/latest_checkpointed_iteration.txt")
  fi
  if [[ -d $model/actor ]]; then model+=/actor; fi
  if [[ -f $model/fsdp_config.json ]]; then
    backend=fsdp
  elif [[ -d $model/model/huggingface ]]; then
    backend=megatron
  elif [[ ! -f $model/config.json ]]; then
    fail "$model is neither a verl checkpoint nor a Hugging Face model. Give a global_step_N folder."
  fi
  # Replies are stored under the model's name, so new weights at an old path must get a new name.
  stamp=$(cd "$model" && find -L . -type f \( -name '*.pt' -o -name '*.safetensors' -o -name '*.bin' -o -name '*.distcp' \) \
    -printf '%p %s %Ts\n' | LC_ALL=C sort | cksum | cut -d ' ' -f 1)
  name=${model%/actor}
  served=$name@$stamp
  if [[ $name == */global_step_* ]]; then
    run=${name%/global_step_*}
    name=${run%/checkpoints}-${name##*/global_}
  fi
elif [[ $checkpoint =~ ^[[:alnum:]][[:alnum:]._-]*(/[[:alnum:]._-]+)?$ && ! -e $checkpoint ]]; then
  model=$checkpoint name=$checkpoint served=$checkpoint
else
  fail "$checkpoint is neither a folder nor a hub name."
fi

output=results/${name##*/}
previous=
for argument in "$@"; do
  if [[ $previous == -o || $previous == --output ]]; then output=$argument; fi
  case $argument in
    --output=*) output=${argument#*=} ;;
    -o?*) output=${argument#-o} ;;
    --base-url | --base-url=* | --model | --model=* | --regrade)
      fail "${argument%%=*} has no place here, for this script starts the server. Call verl-compose eval itself."
      ;;
  esac
  previous=$argument
done
if [[ $output != /* ]]; then output=$PWD/$output; fi
evaluate=("$PYTHON" -m verl_compose eval --suite paper --model "$served" --output "$output" "$@")

# Every long step is a process group of its own, so that all of it can be stopped and nothing else is.
job='' server='' partial=''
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
clean_up() {
  trap '' INT TERM HUP
  if [[ -n $job ]]; then stop "$job"; fi
  if [[ -n $server ]]; then stop "$server"; fi
  if [[ -n $partial ]]; then rm -rf -- "$partial"; fi
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# A wrong flag or a gated benchmark should fail now, and not once the model is loaded.
for argument in "$@"; do
  if [[ $argument == --dry-run || $argument == --help ]]; then exec "${evaluate[@]}"; fi
done
run "${evaluate[@]}" --dry-run >/dev/null
mkdir -p "$output"

if [[ -n $backend ]]; then
  merged=$output/merged-$stamp
  if [[ ! -d $merged ]]; then
    echo "Merging $model into $merged" >&2
    partial=$merged.partial.$$
    run "$PYTHON" -m verl.model_merger merge --backend "$backend" --local_dir "$model" --target_dir "$partial" \
      ${merge_args[@]+"${merge_args[@]}"} >"$output/merge.log" 2>&1 ||
      fail "verl's merger failed. The end of $output/merge.log:"$'\n'"$(tail -n 15 "$output/merge.log")"
    mv -T "$partial" "$merged"
  fi
  model=$merged
fi
[[ ! -d $model/lora_adapter ]] ||
  fail "$model keeps a LoRA adapter apart, so the base model would be scored. Fold the adapter in with peft first."

port=$("$PYTHON" -c 'import socket, sys; print(socket.create_server(("127.0.0.1", int(sys.argv[1]))).getsockname()[1])' \
  "${PORT:-0}" 2>/dev/null) || fail "Port ${PORT:-0} cannot be used. Leave PORT unset to take a free one."
echo "Starting vLLM on port $port; its log is $output/server.log" >&2
start env MODEL="$model" HOST=127.0.0.1 PORT="$port" "$checkout/recipes/serve.sh" --served-model-name "$served" \
  ${serve_args[@]+"${serve_args[@]}"} >"$output/server.log" 2>&1
server=$!

healthy() {
  "$PYTHON" -S - "$port" 2>/dev/null <<'PYTHON'
import http.client, sys

connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=5)
connection.request("GET", "/v1/models")
sys.exit(connection.getresponse().status not in (200, 401))  # 401: up, and wants the key that `eval` will send
PYTHON
}
deadline=$((SECONDS + START_TIMEOUT))
until healthy; do
  kill -0 "$server" 2>/dev/null ||
    fail "The server stopped. The end of $output/server.log:"$'\n'"$(tail -n 15 "$output/server.log")"
  ((SECONDS < deadline)) || fail "No answer in $START_TIMEOUT seconds. See $output/server.log, or raise START_TIMEOUT."
  sleep 1
done

if [[ -n ${VLLM_API_KEY:-} ]]; then evaluate+=(--api-key-env VLLM_API_KEY); fi
export no_proxy=127.0.0.1,${no_proxy:-${NO_PROXY:-}} # a cluster's proxy cannot reach this node's loopback
run "${evaluate[@]}" --base-url "http://127.0.0.1:$port/v1"
