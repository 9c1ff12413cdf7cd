# shellcheck shell=bash
# Each script in this folder passes its own arguments on to `verl-compose build`, where they win.
#
#   DATA_DIR        where files are written             default: ./data
#   MATH_SEEDS      a file, a folder or a hub name      default: nlile/hendrycks-MATH-benchmark
#   MATH_TEST       kept out of every bank              default: HuggingFaceH4/MATH-500, for seeds from the hub
#   PHYSICS_SEEDS                                       default: MegaScience/MegaScience
#   PHYSICS_WHERE   which of its rows; may be empty     default: subject=physics
#   POLARIS_SEEDS                                       default: POLARIS-Project/Polaris-Dataset-53K
#   BASE_URL, PROBE_MODEL   a server and its model, for the two sets that select on pass rates.
#                   Once a bank has been probed, set only PROBE_MODEL to use its rates again.
#   PROBE_GPUS      behind each address of BASE_URL     default: 1, and each gets REQUESTS_PER_GPU, default 64
#   PYTHON          the interpreter that has verl-composition
set -euo pipefail

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  for script in "$0" "${BASH_SOURCE[0]}"; do sed -n '2,/^[^#]/{/shellcheck/d;s/^# \{0,1\}//p}' "$script"; done
  exit
fi
venv=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." >/dev/null && pwd)/.venv/bin
if [[ -z ${PYTHON:-} ]]; then
  PYTHON=python3
  if [[ -z ${VIRTUAL_ENV:-} && -x $venv/verl-compose ]]; then PYTHON=$venv/python; fi
fi
: "${DATA_DIR:=data}"
MATH_BANK=$DATA_DIR/math12k_bank.parquet
PHYSICS_BANK=$DATA_DIR/physics_bank.parquet
POLARIS_BANK=$DATA_DIR/polaris_bank.parquet
MATH_500=HuggingFaceH4/MATH-500

compose() { "$PYTHON" -m verl_compose "$@"; }

# bank FILE GIVEN_SOURCE DEFAULT_SOURCE [FLAG...]
# A bank may hold pass rates that took hours to measure, so it is made again only if what it came from has changed.
bank() {
  local file=$1 source=${2:-$3} held_out=${MATH_TEST:-}
  if [[ -z $2 ]]; then held_out=${MATH_TEST-$MATH_500}; fi
  shift 3
  local arguments=("$source" "$@") stamp=$file.source
  if [[ -n $held_out ]]; then
    arguments+=(--exclude "$held_out")
  else
    echo "note: MATH_TEST is not set, so no test problem is kept out of $file." >&2
  fi
  if [[ -f $file && -f $stamp && $(<"$stamp") == "${arguments[*]}" && ! $source -nt $stamp && ! $held_out -nt $stamp ]]; then
    echo "Using $file. Delete it to prepare it again."
    return
  fi
  rm -f -- "$stamp"
  compose prepare "${arguments[@]}" -o "$file"
  echo "${arguments[*]}" >"$stamp"
}

math_bank() { bank "$MATH_BANK" "${MATH_SEEDS:-}" nlile/hendrycks-MATH-benchmark; }

polaris_bank() { bank "$POLARIS_BANK" "${POLARIS_SEEDS:-}" POLARIS-Project/Polaris-Dataset-53K; }

# probe FILE: measure pass rates if a server is named, and set `rated` to the flags that select them.
# The server may hold new weights, so every run with BASE_URL asks again.
probe() {
  rated=()
  if [[ -n ${BASE_URL:-} ]]; then
    local addresses gpus=${PROBE_GPUS:-1} each=${REQUESTS_PER_GPU:-64}
    read -ra addresses <<<"${BASE_URL//,/ }"
    if [[ ! $gpus =~ ^[1-9][0-9]*$ || ! $each =~ ^[1-9][0-9]*$ ]]; then
      echo "error: PROBE_GPUS and REQUESTS_PER_GPU must be whole numbers from 1." >&2
      exit 1
    fi
    compose probe "$1" --base-url "$BASE_URL" --model "${PROBE_MODEL:?set PROBE_MODEL to the model at BASE_URL}" -n 8 \
      --concurrency $((each * gpus * ${#addresses[@]}))
  fi
  if [[ -n ${PROBE_MODEL:-} ]]; then rated=(--rated-by "$PROBE_MODEL"); fi
}

# Sets `rated` to the paper's filter: drop the problems that a strong model never solves in 8 samples.
physics_bank() {
  local where=${PHYSICS_WHERE-subject=physics}
  bank "$PHYSICS_BANK" "${PHYSICS_SEEDS:-}" MegaScience/MegaScience --domain physics ${where:+--where "$where"}
  probe "$PHYSICS_BANK"
  if [[ -n ${PROBE_MODEL:-} ]]; then
    rated+=(--drop-unsolved)
  else
    echo "warning: the paper drops physics problems that Qwen3-4B-Thinking-2507 never solves, and they are kept here." \
      "Set BASE_URL and PROBE_MODEL to drop them." >&2
  fi
}
