#!/usr/bin/env bash
# Serves a model with vLLM, on one node or several, behind one address. Further arguments go to vLLM and win.
#
#   recipes/serve.sh MODEL [VLLM_ARGUMENTS...]
#
#   GPUS       on each node (default: all visible)    NODES          default 1
#   TP         GPUs for each replica (default 1)      NODE_RANK      this node's number, from 0
#   HOST       default 127.0.0.1                      HEAD_ADDRESS   the IP address of node 0
#   PORT       default 8000                           RPC_PORT       on node 0 (default 13345)
#   DRY_RUN    1 prints the command and stops         VLLM_API_KEY   the key that clients must send
#
# With several nodes, run the same command on each; node 0 takes the requests and spreads them.
# The flags follow the source of vLLM 0.24.0. This script has not run on a GPU.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

if [[ $# -gt 0 && $1 != -* ]]; then
  MODEL=$1
  shift
fi
[[ -n ${MODEL:-} ]] || fail "name a model: $0 MODEL [VLLM_ARGUMENTS...]"
if [[ -d $MODEL ]]; then
  [[ -f $MODEL/config.json ]] || fail "$MODEL has no config.json. Merge a verl checkpoint first: python -m verl.model_merger."
elif [[ ! $MODEL =~ ^[[:alnum:]][[:alnum:]._-]*(/[[:alnum:]._-]+)?$ ]]; then
  fail "$MODEL is neither a folder nor a hub name."
fi

if [[ -z ${GPUS:-} ]]; then
  if [[ -n ${CUDA_VISIBLE_DEVICES:-} ]]; then
    IFS=, read -ra devices <<<"$CUDA_VISIBLE_DEVICES"
    GPUS=${#devices[@]}
  else
    GPUS=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU') || fail "no GPU found. Set GPUS if there are some."
  fi
fi
: "${TP:=1}" "${NODES:=1}" "${HOST:=127.0.0.1}" "${PORT:=8000}" "${RPC_PORT:=13345}"
for name in GPUS TP NODES PORT RPC_PORT; do
  [[ ${!name} =~ ^[1-9][0-9]*$ ]] || fail "$name must be a whole number from 1, not ${!name}."
done
((GPUS % TP == 0)) || fail "TP=$TP must divide GPUS=$GPUS: a replica lives on one node."
replicas=$((GPUS / TP))

command=(
  vllm serve "$MODEL" --tensor-parallel-size "$TP" --data-parallel-size $((replicas * NODES))
  # Otherwise the model's generation_config.json sets sampling defaults, and can cap every reply's length.
  --generation-config vllm
)
if ((NODES > 1)); then
  [[ ${NODE_RANK:-} =~ ^(0|[1-9][0-9]*)$ && $NODE_RANK -lt $NODES ]] || fail "set NODE_RANK, from 0 to $((NODES - 1))."
  [[ -n ${HEAD_ADDRESS:-} ]] || fail "set HEAD_ADDRESS to the IP address of node 0."
  command+=(--data-parallel-size-local "$replicas" --data-parallel-address "$HEAD_ADDRESS" --data-parallel-rpc-port "$RPC_PORT")
fi
if ((NODES > 1)) && ((NODE_RANK > 0)); then
  command+=(--headless --data-parallel-start-rank $((replicas * NODE_RANK)))
else
  command+=(--host "$HOST" --port "$PORT")
fi

if [[ ${DRY_RUN:-0} == 1 ]]; then
  printf '%s\n' "${command[@]}" "$@"
  exit
fi
# The checkout's own environment comes last, so that an active one wins.
PATH=$PATH:$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.venv/bin
command -v vllm >/dev/null || fail "vllm is not installed. Install the gpu extra: pip install '.[gpu]'."
exec "${command[@]}" "$@"
