#!/usr/bin/env bash
# Serves a model with vLLM, and prints the --base-url to use. Further arguments go to vLLM and win.
#
#   serve.sh MODEL [VLLM_ARGUMENTS...]
#
#   GPUS       on each node (default: all visible)    NODES          default 1
#   TP         GPUs for each replica (default 1)      NODE_RANK      this node's number, from 0
#   HOST       default 127.0.0.1                      HEAD_ADDRESS   the IP address of node 0
#   PORT       of the first replica (default 8000)    RPC_PORT       on node 0 (default 13345)
#   DRY_RUN    1 prints the first replica's command   VLLM_API_KEY   the key that clients must send
#   REASONING_PARSER   vLLM's name for one, or none (default: by the model)
#
# On one node, each replica is a server of its own, on the next port. With several nodes, run the same command on each:
# node 0 then takes all requests on one port, and vLLM's data parallelism spreads them over the network.
# This script has run with vLLM 0.24.0 on a CPU, and never on a GPU.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

# A parser lets a model think before a JSON schema binds it. But behind one, all that comes before `</think>` counts as
# thinking, so a model that does not think would seem never to answer. In doubt there is none.
parser_by_name() {
  local name=${1##*/}
  name=${name,,}
  if [[ $name =~ ^qwen3-.*-thinking || $name =~ ^qwen3-[0-9.]+b(-a[0-9]+b)?(-(fp8|awq|gptq-int[48]))?$ ]]; then
    echo qwen3
  elif [[ $name == deepseek-r1* || $name =~ ^qwq-32b(-awq)?$ ]]; then
    echo deepseek_r1
  fi
}
parser_by_files() {
  local template ending
  template=$(cat "$1/chat_template.jinja" 2>/dev/null || grep -s '"chat_template"' "$1/tokenizer_config.json") || return 0
  ending=${template##*add_generation_prompt}
  if [[ $ending != *'<think>'* ]] || ! grep -qs '"<think>"' "$1"/tokenizer{_config,}.json; then return; fi
  if [[ $ending != *'</think>'* ]]; then
    echo deepseek_r1 # the template opens the thinking
  elif grep -qE '"model_type": *"qwen3(_moe)?"' "$1/config.json" && grep -qE '"eos_token_id": *151645' "$1/config.json"; then
    echo qwen3 # a Base model has the same template, but does not end at <|im_end|>
  fi
}

help_if_asked "${1:-}"
if [[ $# -gt 0 && $1 != -* ]]; then
  MODEL=$1
  shift
fi
[[ -n ${MODEL:-} ]] || fail "name a model: $0 MODEL [VLLM_ARGUMENTS...]"
check_model "$MODEL"
count_gpus
: "${TP:=1}" "${NODES:=1}" "${HOST:=127.0.0.1}" "${PORT:=8000}" "${RPC_PORT:=13345}"
whole_numbers GPUS TP NODES PORT RPC_PORT
((GPUS % TP == 0)) || fail "TP=$TP must divide GPUS=$GPUS: a replica lives on one node."
replicas=$((GPUS / TP))

command=(
  vllm serve "$MODEL" --tensor-parallel-size "$TP"
  # Otherwise the model's generation_config.json sets sampling defaults, and can cap every reply's length.
  --generation-config vllm
)
if [[ -z ${REASONING_PARSER:-} ]]; then
  if [[ -d $MODEL ]]; then REASONING_PARSER=$(parser_by_files "$MODEL"); else REASONING_PARSER=$(parser_by_name "$MODEL"); fi
fi
if [[ ${REASONING_PARSER:-none} != none ]]; then command+=(--reasoning-parser "$REASONING_PARSER"); fi
if ((NODES == 1)); then
  # Otherwise the replicas' own sockets, which ask for no key, would be on the node's outward address.
  export VLLM_HOST_IP=${VLLM_HOST_IP:-127.0.0.1} GLOO_SOCKET_IFNAME=${GLOO_SOCKET_IFNAME:-lo} NCCL_SOCKET_IFNAME=${NCCL_SOCKET_IFNAME:-lo}
  export VERL_COMPOSE_LOOPBACK=${VERL_COMPOSE_LOOPBACK:-1} # for our vLLM plugin, which does the same for PyTorch's store
else
  [[ ${NODE_RANK:-} =~ ^(0|[1-9][0-9]*)$ && $NODE_RANK -lt $NODES ]] || fail "set NODE_RANK, from 0 to $((NODES - 1))."
  [[ -n ${HEAD_ADDRESS:-} ]] || fail "set HEAD_ADDRESS to the IP address of node 0."
  command+=(--data-parallel-size $((replicas * NODES)) --data-parallel-size-local "$replicas")
  command+=(--data-parallel-address "$HEAD_ADDRESS" --data-parallel-rpc-port "$RPC_PORT")
fi
if ((NODES > 1)) && ((NODE_RANK > 0)); then
  command+=(--headless --data-parallel-start-rank $((replicas * NODE_RANK)))
else
  command+=(--host "$HOST" --port "$PORT")
fi

servers=$((NODES == 1 ? replicas : 1))
IFS=, read -ra devices <<<"${CUDA_VISIBLE_DEVICES:-$(seq -s , 0 $((GPUS - 1)))}"
if ((servers > 1)); then
  ((GPUS <= ${#devices[@]})) || fail "GPUS=$GPUS is more than the ${#devices[@]} in CUDA_VISIBLE_DEVICES."
  [[ " $* " != *" --port"[\ =]* ]] || fail "each replica needs a port of its own. Set PORT in place of --port."
fi

if [[ ${DRY_RUN:-0} == 1 ]]; then
  printf '%s\n' "${command[@]}" "$@"
  exit
fi
# The environment beside this folder comes last, so that an active one wins.
PATH=$PATH:$venv
command -v vllm >/dev/null || fail "vllm is not installed. Install verl-composition with its gpu extra, as in: pip install 'FILE.whl[gpu]'."
if ((NODES == 1)); then echo "Give the client: --base-url $(addresses "$HOST" "$PORT" "$servers")" >&2; fi
if ((servers == 1)); then exec "${command[@]}" "$@"; fi

# Separate servers open no rendezvous between replicas, and the replicas of a MoE model do not wait for each other.
# They stay in this script's process group, so that whoever kills the group reaches their workers too.
pids=()
stop_servers() {
  kill -TERM "${pids[@]}" 2>/dev/null || true
  wait
}
at_exit stop_servers
for ((replica = 0; replica < servers; replica++)); do
  command[-1]=$((PORT + replica))
  CUDA_VISIBLE_DEVICES=$(IFS=, && echo "${devices[*]:replica*TP:TP}") "${command[@]}" "$@" &
  pids+=($!)
done
wait -n # When one server ends, the others are stopped.
