"""`hardware.py OVERRIDES...` prints the extra overrides that the model's size requires. launch.sh runs it.

The arithmetic is an estimate, which no GPU has confirmed. Memory is in GiB. Below, P is the number of parameters and N
the number of GPUs, and the figures are for a card of 79 GiB. The caller's overrides count, and win over the result.

Rollouts. The engine gets 0.7 of a card, which is 55 GiB. Its weights take 2P bytes, divided by its tensor-parallel
size. We choose the smallest size at which they take a third of that at most. verl's examples leave less for the cache,
but their responses have a few thousand tokens, and the paper's have up to 16,384.

FSDP. Between updates a card holds 12P/N bytes of float32 weights and Adam's moments. These are offloaded if they
exceed the 16 GiB that the engine and a reserve of 8 leave, or if the engine spans several GPUs. An update takes 16P/N
with the gradients, and 22 GiB for a micro-batch of 20,480 tokens. If 16P/N exceeds the 49 GiB that the micro-batch and
the reserve leave, FSDP2 keeps the model in host memory throughout, which is slow. A critic adds another 12P/N, and
under LoRA the actor takes only 4P/N.

Megatron. A card holds 6P bytes divided by the GPUs of one replica, and 12P/N for the optimiser. We choose the smallest
replica for which that fits the 49 GiB. It is tensor-parallel up to 4 GPUs, and a pipeline beyond. Everything is
offloaded between updates, and layers are recomputed.
"""

import json
import math
import os
import re
import sys
from pathlib import Path

ACTOR, ROLLOUT, MODEL = (f"actor_rollout_ref.{name}" for name in ("actor", "rollout", "model"))
TRAINING_GPUS, ROLLOUT_GPUS = "trainer.n_gpus_per_node", f"{ROLLOUT}.n_gpus_per_node"
GIB = 2**30
# Bytes of GPU memory for each parameter.
SERVED = 2  # bfloat16
FSDP_AT_REST, FSDP_TRAINING = 12, 16  # float32 weights and Adam's two moments; and gradients
FROZEN = 4  # under LoRA
MEGATRON_REPLICA, MEGATRON_SHARDED = 6, 12  # bfloat16 weights and float32 gradients; the distributed optimiser
SPARE = 8
"""GiB that are kept free for CUDA's contexts, NCCL and the transfer of weights."""
ACTIVATIONS = 22 / 20480
"""GiB for each token of a micro-batch: logits over a vocabulary of 150,000, and each layer's input."""
UNKNOWN_BILLIONS = 8
"""The size that is assumed for a model whose size cannot be found."""


class Run:
    """The run's sizes, read from verl's arguments. The last value of a key wins."""

    def __init__(self, arguments: list[str]) -> None:
        pairs = (argument.lstrip("+").partition("=") for argument in arguments)
        self.given = {key: re.sub(r"""^(['"])(.*)\1$""", r"\2", value).replace("\\'", "'") for key, _, value in pairs}
        by_config_name = any("ppo_megatron_trainer" in argument for argument in arguments)
        self.engine = self.given.get("model_engine", "megatron" if by_config_name else "dp")
        self.on_node = int(self.number(TRAINING_GPUS, 8))
        self.separate: dict[str, object] = {}
        """The overrides that give the rollout engines GPUs of their own."""
        if self.given.get("trainer.v1.trainer_mode") == "separate_async":
            self.separate[f"{ROLLOUT}.checkpoint_engine.backend"] = "nccl"
            if f"{ROLLOUT}.nnodes" not in self.given:
                self.share_each_node([one for one in arguments if one.lstrip("+").startswith(f"{TRAINING_GPUS}=")])
        self.gpus = self.on_node * int(self.number("trainer.nnodes", 1))
        self.card = variable("GPU_GIB") or 79
        self.budget = self.card * self.number(f"{ROLLOUT}.gpu_memory_utilization", 0.7)
        self.parameters = count_parameters(self.given[f"{MODEL}.path"])
        self.lora = bool(self.number(f"{MODEL}.lora_rank", 0) or self.number(f"{MODEL}.lora.rank", 0))
        by_estimator = str(self.given.get("algorithm.adv_estimator") == "gae")
        self.has_critic = self.given.get("critic.enable", by_estimator).lower() == "true"

    def share_each_node(self, counts: list[str]) -> None:
        """Half of a node's GPUs generate, unless the caller sets either share. The first of `counts` is `GPUS`."""
        total, is_chosen = int(counts[0].partition("=")[2]), len(counts) > 1
        generating = int(self.number(ROLLOUT_GPUS, total - self.on_node if is_chosen else total // 2))
        if not is_chosen:
            self.on_node = self.separate[TRAINING_GPUS] = total - generating
        if min(self.on_node, generating) < 1 or self.on_node + generating > total:
            sys.exit(
                f"error: separate_async needs GPUs for training and others for generation, and a node has {total}. "
                f"Raise GPUS, use colocate_async, or give the engines further nodes with {ROLLOUT}.nnodes."
            )
        self.separate |= {f"{ROLLOUT}.nnodes": int(self.number("trainer.nnodes", 1)), ROLLOUT_GPUS: generating}
        self.given[ROLLOUT_GPUS] = str(generating)

    def number(self, key: str, default: float) -> float:
        """Return `default` unless the value is a plain positive number. Hydra and the plugin report bad values."""
        value = self.given.get(key, "")
        return (float(value) if re.fullmatch(r"\d*\.?\d+", value) else 0) or default

    def gib(self, bytes_each: float, shared_by: float) -> float:
        return self.parameters * bytes_each / shared_by / GIB

    def room_to_train(self) -> float:
        """What a card has left for weights, gradients and the optimiser while the rollout engine sleeps."""
        longest = self.number("data.max_prompt_length", 2048) + self.number("data.max_response_length", 16384)
        for key in ("ulysses_sequence_parallel_size", "fsdp_config.ulysses_sequence_parallel_size"):
            longest /= self.number(f"{ACTOR}.{key}", 1)
        longest /= self.number(f"{ACTOR}.megatron.context_parallel_size", 1)
        return self.card - SPARE - ACTIVATIONS * max(longest, self.number(f"{ACTOR}.ppo_max_token_len_per_gpu", 20480))

    def too_large(self, need: float) -> str:
        return (
            f"training takes about {need:.0f} GiB on each of {self.gpus} GPUs, and a micro-batch leaves "
            f"{max(self.room_to_train(), 0):.0f}. Raise NODES, split long responses by sequence parallelism, or set "
            "GPU_GIB if the cards are larger."
        )


def variable(name: str) -> float:
    text = os.environ.get(name, "")
    if text and not (re.fullmatch(r"\d*\.?\d+", text) and float(text)):
        sys.exit(f"error: {name} must be a positive number, not {text}.")
    return float(text or 0)


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def count_parameters(model: str) -> float:
    if found := variable("BILLIONS") * 1e9 or in_files(Path(model)) or in_name(model):
        return found
    warn(f"the size of {model} is unknown, and is taken as {UNKNOWN_BILLIONS} billion parameters. Set BILLIONS.")
    return UNKNOWN_BILLIONS * 1e9


def in_files(folder: Path) -> int:
    """A safetensors file begins with the length of a JSON header, which holds every shape."""
    shapes: dict[str, list[int]] = {}
    # Mistral's folders hold the weights a second time, as consolidated.safetensors.
    for path in folder.glob("model*.safetensors"):
        try:
            with path.open("rb") as file:
                header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), 10**8)))
        except (OSError, ValueError):
            sys.exit(f"error: {path} is not a safetensors file. Download it again.")
        shapes |= {name: tensor["shape"] for name, tensor in header.items() if name != "__metadata__"}
    return sum(math.prod(shape) for shape in shapes.values())


def in_name(model: str) -> float:
    """`30B-A3B` is 30 billion, and `8x7B` at most 56. `A2.7B` and `17B-16E` give only the active parameters."""
    size = r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([bm])(?![a-z\d]|-\d+e\b)"
    found = re.search(size, Path(model).name.lower())
    return int(found[1] or 1) * float(found[2]) * {"b": 1e9, "m": 1e6}[found[3]] if found else 0


def powers_of_two(dividing: int) -> list[int]:
    return [2**power for power in range(dividing.bit_length()) if dividing % 2**power == 0]


def rollout_gpus(run: Run) -> int:
    """The smallest tensor-parallel size that leaves two thirds of the engine's memory for its cache."""
    if chosen := int(run.number(f"{ROLLOUT}.tensor_model_parallel_size", 0)):
        return chosen
    # Under `separate_async`, engines of the same size run on the training GPUs and on their own.
    sizes = powers_of_two(math.gcd(run.on_node, int(run.number(ROLLOUT_GPUS, run.on_node))))
    size = next((size for size in sizes if run.gib(SERVED, size) <= run.budget / 3), sizes[-1])
    if run.gib(SERVED, size) > 0.9 * run.budget:
        sys.exit(
            f"error: the rollout engine would hold {run.gib(SERVED, size):.0f} GiB of weights on each of {size} GPUs, "
            f"in a budget of {run.budget:.0f}. Raise GPUS, set GPU_GIB if the cards are larger, or choose "
            f"{ROLLOUT}.tensor_model_parallel_size yourself."
        )
    return size


def fsdp(run: Run, rollout_is_split: bool) -> dict[str, object]:
    settings: dict[str, object] = {f"{ACTOR}.strategy": "fsdp2", f"{ACTOR}.entropy_from_logits_with_chunking": True}
    engines = [f"{ACTOR}.fsdp_config"]
    if run.has_critic:
        settings["critic.strategy"] = "fsdp2"
        engines.append("critic.fsdp")
    at_rest, training = (run.gib(FROZEN if run.lora else each, run.gpus) for each in (FSDP_AT_REST, FSDP_TRAINING))
    idle = run.gib(FSDP_AT_REST, run.gpus) * run.has_critic
    moved: tuple[str, ...] = ()
    if training > run.room_to_train():
        warn(f"{run.too_large(training)} FSDP2 will keep the model and the optimiser in host memory, which is slow.")
        moved = ("param_offload", "optimizer_offload", "offload_policy")
    elif rollout_is_split or at_rest + idle > run.card - run.budget - SPARE or training + idle > run.room_to_train():
        moved = ("param_offload", "optimizer_offload")
    return settings | {f"{engine}.{key}": True for engine in engines for key in moved}


def megatron(run: Run) -> dict[str, object]:
    chosen: dict[str, object] = {
        "param_offload": True,
        "optimizer_offload": True,
        "override_transformer_config.recompute_granularity": "full",
        "override_transformer_config.recompute_method": "uniform",
        "override_transformer_config.recompute_num_layers": 1,
    }
    if not any(re.fullmatch(rf"{ACTOR}\.megatron\.\w+_model_parallel_size", key) for key in run.given):
        sharded = run.gib(MEGATRON_SHARDED * (not run.lora), run.gpus)
        replicas = max(run.gpus // int(run.number(f"{ACTOR}.megatron.context_parallel_size", 1)), 1)
        needs = {size: run.gib(MEGATRON_REPLICA, size) + sharded for size in powers_of_two(replicas)}
        size = next((size for size, need in needs.items() if need <= run.room_to_train()), 0)
        if not size:
            sys.exit(f"error: {run.too_large(min(needs.values()))} Or choose Megatron's parallel sizes yourself.")
        # Tensor parallelism must divide the key-value heads, of which large models have 4 or 8.
        tensor = min(size, 4, powers_of_two(run.on_node)[-1])
        chosen |= {"tensor_model_parallel_size": tensor, "pipeline_model_parallel_size": size // tensor}
    engines = [f"{ACTOR}.megatron", *["critic.megatron"] * run.has_critic]
    settings = {f"{engine}.{key}": value for engine in engines for key, value in chosen.items()}
    return settings | {f"{ACTOR}.entropy_from_logits_with_chunking": True}


def main() -> None:
    run = Run(sys.argv[1:])
    split = rollout_gpus(run)
    settings: dict[str, object] = {f"{ROLLOUT}.tensor_model_parallel_size": split}
    if run.engine == "dp":
        settings |= fsdp(run, split > 1)
    elif run.engine == "megatron":
        settings |= megatron(run)
    # Leave out the keys that the caller sets, because Hydra refuses the caller's `+key=` for a key that has a value.
    settings = {key: value for key, value in settings.items() if key not in run.given} | run.separate
    print(*(f"{key}={value}" for key, value in settings.items()), sep="\n")


if __name__ == "__main__":
    main()
