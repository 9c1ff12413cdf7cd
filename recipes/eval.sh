#!/usr/bin/env bash
# Merge a checkpoint, serve it with vLLM, evaluate it with the paper's settings, and stop the server.
#
#   eval.sh CHECKPOINT [arguments of `verl-compose eval`, such as: aime24 aime25 -n 8 -o DIR]
#
# CHECKPOINT is a run's folder (its latest step), a global_step_N folder, a Hugging Face folder or a hub name.
#
#   PYTHON            the interpreter that has verl       PORT        default: a free one
#   START_TIMEOUT     seconds, default 1800               SERVE_ARGS  more arguments for vLLM
#   MERGE_ARGS        more arguments for verl's merger    DRY_RUN     1 prints the commands and stops
#   REQUESTS_PER_GPU  in flight, default 64               GPUS, TP and the other variables of serve.sh
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

if [[ $# == 0 || $1 == -* ]]; then
  usage
  [[ ${1:-} == -h || ${1:-} == --help ]] || exit 2
  exit
fi
checkpoint=$1
shift

: "${START_TIMEOUT:=1800}" "${REQUESTS_PER_GPU:=64}" "${NODES:=1}" "${TP:=1}"
whole_numbers START_TIMEOUT REQUESTS_PER_GPU NODES
[[ ${PORT:-1} =~ ^[1-9][0-9]{0,4}$ ]] || fail "PORT must be a port number."
read -ra serve_args <<<"${SERVE_ARGS:-}"
read -ra merge_args <<<"${MERGE_ARGS:-}"

refuse_adapter() {
  fail "$model keeps a LoRA adapter apart, so the base model would be scored. Fold the adapter in with peft first."
}

# What to serve.
backend='' ready=''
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
    if [[ -d $model/model/huggingface/adapter ]] || grep -qs '"peft_adapters"' "$model/ckpt_contents.json"; then
      refuse_adapter
    fi
    # Megatron writes a whole model here, unless it was told to keep shards: then this holds only the configuration.
    weights=("$model"/model/huggingface/*.safetensors)
    if [[ -f ${weights[0]} ]]; then ready=$model/model/huggingface; else backend=megatron; fi
  elif [[ -f $model/data.pt ]]; then
    fail "$model has lost its weights: a run keeps those of its latest trainer.max_actor_ckpt_to_keep checkpoints."
  elif [[ ! -f $model/config.json ]]; then
    fail "$model is neither a verl checkpoint nor a Hugging Face model. Give a global_step_N folder."
  fi
  # Replies are stored under the model's name, so new weights at an old path must get a new name.
  stamp=$(cd "$model" && find -L . -type f \( -name '*.pt' -o -name '*.safetensors' -o -name '*.bin' -o -name '*.distcp' \) \
    -printf '%p %s %Ts\n' | LC_ALL=C sort | cksum | cut -d ' ' -f 1)
  name=${model%/actor}
  served=$name@$stamp
  if [[ $name == */global_step_* ]]; then
    folder=${name%/global_step_*}
    name=${folder%/checkpoints}-${name##*/global_}
  fi
  model=${ready:-$model}
elif is_hub_name "$checkpoint" && [[ ! -e $checkpoint ]]; then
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
evaluate=("$PYTHON" -m verl_compose eval --suite paper --model "$served" --output "$output")
if [[ -d $checkpoint ]]; then evaluate+=(--reuse); fi # The name tells these weights from any others.
for argument in "$@"; do
  if [[ $argument == --dry-run || $argument == --help ]]; then exec "${evaluate[@]}" "$@"; fi
done

count_gpus
whole_numbers GPUS TP
servers=$((NODES == 1 ? GPUS / TP : 1))
evaluate+=(--concurrency $((REQUESTS_PER_GPU * GPUS * NODES)) "$@")
if [[ -n ${VLLM_API_KEY:-} ]]; then evaluate+=(--api-key-env VLLM_API_KEY); fi
merge=("$PYTHON" -m verl.model_merger merge --backend "$backend" --local_dir "$model" ${merge_args[@]+"${merge_args[@]}"})
if [[ -n $backend ]]; then model=$output/merged-$stamp; fi
# No reply is bound to a schema here, and without a parser the scorer reads the very text that it reads in training.
serve=(env MODEL="$model" GPUS="$GPUS" HOST=127.0.0.1 REASONING_PARSER="${REASONING_PARSER:-none}")
serve_args=(--served-model-name "$served" ${serve_args[@]+"${serve_args[@]}"})

if [[ ${DRY_RUN:-0} == 1 ]]; then
  show() { printf '%q ' "$@" && echo; }
  port=${PORT:-8000}
  # serve.sh wants a model that exists, and a merged one does not yet.
  printed=$("${serve[@]}" MODEL=stand-in PORT="$port" "$recipes/serve.sh" "${serve_args[@]}")
  mapfile -t vllm <<<"$printed"
  if [[ -n $backend && ! -d $model ]]; then show "${merge[@]}" --target_dir "$model"; fi
  show vllm serve "$model" "${vllm[@]:3}"
  show "${evaluate[@]}" --base-url "$(addresses 127.0.0.1 "$port" "$servers")"
  exit
fi

server='' partial=''
clean_up() {
  if [[ -n $job ]]; then stop "$job"; fi
  if [[ -n $server ]]; then stop "$server"; fi
  if [[ -n $partial ]]; then rm -rf -- "$partial"; fi
}
at_exit clean_up

# A wrong flag, a wrong TP or a gated benchmark should fail now, and not once the model is merged and loaded.
"${serve[@]}" MODEL=stand-in DRY_RUN=1 "$recipes/serve.sh" >/dev/null
run "${evaluate[@]}" --dry-run >/dev/null
mkdir -p "$output"

if [[ -n $backend && ! -d $model ]]; then
  echo "Merging $checkpoint into $model" >&2
  partial=$model.partial.$$
  run "${merge[@]}" --target_dir "$partial" >"$output/merge.log" 2>&1 ||
    fail "verl's merger failed. The end of $output/merge.log:"$'\n'"$(tail -n 15 "$output/merge.log")"
  mv -T "$partial" "$model"
fi
if [[ -d $model/lora_adapter ]]; then refuse_adapter; fi

first_free_port() { # followed by a free port for each further server
  "$PYTHON" -S - "${PORT:-0}" "$servers" 2>/dev/null <<'PYTHON'
import contextlib, socket, sys

for _ in range(100):
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as first, contextlib.suppress(OSError, OverflowError):
        port = first.getsockname()[1]
        for further in range(1, int(sys.argv[2])):
            socket.create_server(("127.0.0.1", port + further)).close()
        sys.exit(print(port))
sys.exit(1)
PYTHON
}
port=$(first_free_port) || fail "Port ${PORT:-0} cannot be used. Leave PORT unset to take a free one."
echo "Starting vLLM on port $port; its log is $output/server.log" >&2
start "${serve[@]}" PORT="$port" "$recipes/serve.sh" "${serve_args[@]}" >"$output/server.log" 2>&1
server=$!

healthy() {
  "$PYTHON" -S - "$port" "$servers" 2>/dev/null <<'PYTHON'
import http.client, sys

for server in range(int(sys.argv[2])):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]) + server, timeout=5)
    connection.request("GET", "/v1/models")
    if connection.getresponse().status not in (200, 401):  # 401: up, and wants the key that `eval` will send
        sys.exit(1)
PYTHON
}
deadline=$((SECONDS + START_TIMEOUT))
until healthy; do
  kill -0 "$server" 2>/dev/null ||
    fail "The server stopped. The end of $output/server.log:"$'\n'"$(tail -n 15 "$output/server.log")"
  ((SECONDS < deadline)) || fail "No answer in $START_TIMEOUT seconds. See $output/server.log, or raise START_TIMEOUT."
  sleep 1
done

export no_proxy=127.0.0.1,${no_proxy:-${NO_PROXY:-}} # a cluster's proxy cannot reach this node's loopback
run "${evaluate[@]}" --base-url "$(addresses 127.0.0.1 "$port" "$servers")"
