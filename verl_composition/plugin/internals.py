"""Everything that we take from verl and torchdata beyond their documented interfaces.

tests/plugin/test_contract.py pins each name. When verl is upgraded, check this file first.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from typing import Any

import numpy as np
import transfer_queue as tq
from omegaconf import DictConfig
from verl.experimental.agent_loop.tool_parser import ToolParser
from verl.tools.schemas import OpenAIFunctionToolSchema
from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer
from verl.utils.config import omega_conf_to_dataclass
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.utils.tensordict_utils import assign_non_tensor_data, list_of_dict_to_tensordict
from verl.utils.tokenizer.continuous_token_wiring import create_continuous_token_builder
from verl.workers.rollout.utils import get_max_position_embeddings

from verl_composition.chains.types import Messages
from verl_composition.errors import CompositionError
from verl_composition.plugin.install import SUPPORTED_VERL
from verl_composition.sampling.filter import Rollout

TRAIN, VALIDATION = "train", "val"
_TENSORS = ["rm_scores", "responses"]
_ROW_FIELDS = ["raw_prompt", "data_source", "reward_model"]
# verl leaves SGLang one token of the context unused, and SGLang itself another.
_UNUSED_CONTEXT = {"sglang": 2}


class Trainer:
    """verl's trainer. A sampler is given only `refill_fn`, which is one of its bound methods."""

    def __init__(self, refill_fn: Any) -> None:
        self._trainer: Any = getattr(refill_fn, "__self__", None)
        if self._trainer is None or not hasattr(self._trainer, "config"):
            raise CompositionError(
                "CompositionSampler must be built by verl's V1 trainer. Name it in trainer.v1.sampler.custom_sampler."
            )
        self.config: DictConfig = self._trainer.config

    def require_attributes(self) -> None:
        """Call once training has begun. Until then these are read with a default, which would hide a renamed one."""
        for name in ("train_dataset", "train_dataloader", "global_steps"):
            if not hasattr(self._trainer, name):
                raise CompositionError(
                    f"verl's trainer has no attribute {name}, which the plugin needs. "
                    f"Run `pip install verl=={SUPPORTED_VERL}`."
                )

    @property
    def train_dataset(self) -> Any:
        """None until verl has built it, which is after the sampler and before the validation set."""
        return getattr(self._trainer, "train_dataset", None)

    @property
    def steps_done(self) -> int:
        return max(getattr(self._trainer, "global_steps", 0) - 1, 0)

    @property
    def validation_problems(self) -> int:
        return len(self._trainer.val_dataset)

    @property
    def rollout_servers(self) -> dict[str, Any]:
        """The Ray handle of each server of the policy, by its address."""
        return {
            address: handle
            for manager in self._trainer._rollout_server_managers()
            for address, handle in zip(manager.server_addresses, manager.server_handles, strict=True)
        }

    def add_logger(self, backend: Any) -> None:
        """Add a backend beside the user's own. verl makes its logger at the start of `fit`."""
        if logger := getattr(self._trainer, "logger", None):
            logger.logger["composition"] = backend

    def end_after(self, step: int) -> None:
        """Call during `step`. verl then saves it, validates it, and leaves its loop."""
        self._trainer.total_training_steps = step
        self.config.trainer.save_freq = self.config.trainer.test_freq = 1

    def generate_again(self, uids: list[str]) -> None:
        """Start these groups of an async queue anew, as verl does with the unfinished ones of a checkpoint."""
        step, batch = self._trainer.global_steps, tq.kv_batch_get(keys=uids, partition_id=TRAIN)
        assign_non_tensor_data(batch, "global_steps", step)
        tags = [{"is_prompt": True, "status": "pending", "global_steps": step} for _ in uids]
        tq.kv_batch_put(keys=uids, partition_id=TRAIN, tags=tags)
        self._trainer.agent_loop_manager.generate_sequences(batch)

    def generation_limits(self) -> tuple[int, set[int]]:
        """The length of prompt and response at which the engine stops, and the tokens that end a turn."""
        model = omega_conf_to_dataclass(self.config.actor_rollout_ref.model)
        rollout = self.config.actor_rollout_ref.rollout
        context = rollout.max_model_len or get_max_position_embeddings(model.hf_config)
        listed = getattr(model.generation_config, "eos_token_id", None)
        ends = {model.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}
        return context - _UNUSED_CONTEXT.get(rollout.get("name", None), 0), ends - {None}

    @property
    def has_tools(self) -> bool:
        multi_turn = self.config.actor_rollout_ref.rollout.multi_turn
        return bool(multi_turn.tool_config_path or multi_turn.get("function_tool_path"))

    def calls_tool(self, turn: list[int]) -> bool:
        """Whether verl's tool agent finds a call in these tokens. At its turn limit it stops without looking."""
        rollout, schemas = self.config.actor_rollout_ref.rollout, getattr(self.train_dataset, "tool_schemas", None)
        parser = ToolParser.get_tool_parser(rollout.multi_turn.format, self._trainer.tokenizer)
        tools = [OpenAIFunctionToolSchema.model_validate(schema) for schema in schemas or ()]
        # `asyncio.run` would leave this thread without the event loop that verl has set for it.
        with closing(asyncio.new_event_loop()) as loop:
            return bool(loop.run_until_complete(parser.extract_tool_calls(turn, tools))[1])

    def loader_state(self) -> dict[str, Any]:
        return self._trainer.train_dataloader.state_dict()

    def apply_loader_state(self) -> None:
        """The loader otherwise applies a checkpoint only at its first draw, after the first validation."""
        if self._trainer.train_dataloader.next_iter_state:
            self.loader_state()

    def release_engines(self) -> None:
        """Put the rollout engines to sleep, as verl does before it saves. They may hold memory that saving needs."""
        if getattr(getattr(self._trainer, "current_mode", None), "value", None) == "trainer":
            return  # under `separate_async`, those on the training GPUs are asleep already
        self._trainer.checkpoint_manager.abort_replicas()
        self._trainer.checkpoint_manager.sleep_replicas()

    def save(self, step: int, loader_state: dict[str, Any]) -> None:
        """Write the checkpoint that verl would have written after `step`, the last to have updated the model."""
        self._trainer.train_dataloader.load_state_dict(loader_state)
        self._trainer.global_steps = step
        self._trainer._save_checkpoint()

    def repair_loader_state(self, length: int) -> None:
        """Fit a checkpoint's loader state to a training set of this length, before the loader applies it.

        The state of a run without the plugin may come from a loader with workers, and that of any run may point past
        the end of today's data. torchdata fails on both, after the models have loaded.
        """
        state = getattr(getattr(self._trainer, "train_dataloader", None), "next_iter_state", None)
        if not state:
            return
        if "_snapshot" in state:
            main = state.pop("_snapshot")["_main_snapshot"]
            state.update(main, _num_yielded=main["_sampler_iter_yielded"], dataset_state=None, fetcher_state=None)
        position = state["_sampler_iter_state"] or {}
        was_shuffled = "sampler_iter_state" in position
        if position.get("samples_yielded", 0) > length or (was_shuffled and not self.config.data.shuffle):
            state.update(_sampler_iter_state=None, _sampler_iter_yielded=0, _num_yielded=0)


class RowsDataset(RLHFDataset):
    """verl's dataset, with a method that supplies its rows."""

    def load_rows(self) -> Any:
        """Return a sequence of rows, or None to let verl read them. By now `data_files` are on this node."""
        raise NotImplementedError

    def _read_files_and_tokenize(self) -> None:
        self.dataframe = self.load_rows()
        if self.dataframe is None:
            super()._read_files_and_tokenize()


class VerlGroupQueue:
    """The training groups in verl's TransferQueue, as an `AsyncGroupQueue`."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer, self._trainer = buffer, Trainer(buffer.refill_fn)

    def refresh(self) -> None:
        buffer = self._buffer
        buffer._sync_metadata_from_transfer_queue()
        self.steps = buffer.prompt_global_steps[TRAIN]
        self.uids = list(self.steps)
        self.finished, self.failed = buffer.finished_keys[TRAIN], buffer.failure_keys[TRAIN]
        self.outputs = len(buffer.partitions[TRAIN])

    def read(self, uids: Iterable[str], partition: str = TRAIN) -> dict[str, list[Rollout]]:
        groups: dict[str, list[Rollout]] = {uid: [] for uid in uids}
        tags = self._buffer.partitions[partition]
        sessions = defaultdict(list)
        for key in tags:
            if key.partition("_")[0] in groups:
                uid, session, output = key.rsplit("_", 2)
                sessions[uid, session].append((int(output), key))
        if not sessions:
            return groups
        keys = [max(outputs)[1] for outputs in sessions.values()]
        fetched = _fetch(keys, partition, _TENSORS + (["response_mask"] if self._trainer.has_tools else []))
        for ((uid, _), outputs), key, stored in zip(sessions.items(), keys, fetched, strict=True):
            rollout = Rollout(
                # A user's dataset class need not have `extra_info`.
                extra_info=stored.get("extra_info") or {},
                result=stored["extra_fields"].get("reward_extra_info") or {},
                reward=float(stored["rm_scores"].sum()) if "rm_scores" in stored else math.nan,
                tokens=sum(tags[output]["response_len"] for _, output in outputs),
                prompt_length=tags[key]["prompt_len"],
                response_length=tags[key]["response_len"],
                last_token=int(stored["responses"][-1]) if len(stored.get("responses", ())) else None,
                keys=tuple(output for _, output in sorted(outputs)),
                awaits_tool=self._awaits_tool(stored),
            )
            groups[uid].append(rollout)
        firsts = [rollouts[0] for rollouts in groups.values() if rollouts]
        rows = tq.kv_batch_get([one.keys[-1] for one in firsts], partition, select_fields=_ROW_FIELDS)
        for name in _ROW_FIELDS:
            for rollout, cell in zip(firsts, _values(rows[name]) if name in rows else (), strict=False):
                rollout.row[name] = cell
        return groups

    def _awaits_tool(self, stored: dict[str, Any]) -> bool:
        """verl's own agent loops store `tool_rewards`. Another agent may well mean to end with a call."""
        if "response_mask" not in stored or "tool_rewards" not in stored["extra_fields"]:
            return False
        # The mask is 0 for what the tools returned, so the last turn follows its last 0.
        from_tools = (stored["response_mask"] == 0).nonzero()
        turn = stored["responses"][int(from_tools[-1]) + 1 if len(from_tools) else 0 :]
        return self._trainer.calls_tool(turn.tolist())

    def extra_infos(self, uids: list[str]) -> list[dict[str, Any]]:
        """Only the async trainers store a prompt's row."""
        rows = tq.kv_batch_get(uids, TRAIN, select_fields=["extra_info"])
        return [info or {} for info in _values(rows["extra_info"])] if "extra_info" in rows else [{} for _ in uids]

    def clear_restored_outputs(self, first_step: int) -> list[str]:
        """Clear the outputs that a checkpoint brought, and return the groups that had finished with them.

        Their scores may be those of another reward, and no check could rule that out. Some outputs belong to no group,
        because verl saves the queue with the last batch still in it.
        """
        self.refresh()
        finished = [uid for uid in self.uids if uid in self.finished and self.steps[uid] < first_step]
        current = set(self.uids).difference(finished)
        if old := [key for key in self._buffer.partitions[TRAIN] if key.partition("_")[0] not in current]:
            tq.kv_clear(keys=old, partition_id=TRAIN)
        return finished

    def rewind(self, keep: Collection[str]) -> None:
        """Make orphans of all groups but these. Their workers still write, so their storage cannot be freed yet."""
        self.refresh()
        if later := [uid for uid in self.uids if uid not in keep]:
            tq.kv_batch_put(keys=later, partition_id=TRAIN, tags=[{"is_prompt": False} for _ in later])

    def discard(self, uids: Iterable[str]) -> None:
        self._buffer._clear_groups(TRAIN, set(uids))
        self.outputs = len(self._buffer.partitions[TRAIN])

    def lower_rewards(self, rollouts: list[Rollout]) -> None:
        amounts = {key: rollout.deduction for rollout in rollouts for key in rollout.keys}
        stored = tq.kv_batch_get(list(amounts), TRAIN, select_fields=["rm_scores"])["rm_scores"]
        fields = [{"rm_scores": scores.clone()} for scores in stored.unbind()]
        for field, amount in zip(fields, amounts.values(), strict=True):
            field["rm_scores"][-1] -= amount
        tq.kv_batch_put(keys=list(amounts), partition_id=TRAIN, fields=list_of_dict_to_tensordict(fields))

    def take(self, uids: list[str]) -> Any:
        """These groups, as the batch that the trainer expects."""
        return self._buffer._materialize_batch(TRAIN, uids, self._buffer.partitions[TRAIN])


def prompt_encoder(config: DictConfig, tokenizer: Any, processor: Any, tools: Any) -> Callable[[Messages], list[int]]:
    """A function that tokenizes a prompt exactly as verl's agent loop will."""
    if "continuous_token" in config.data:
        return _prompt_encoder_of_0_9_0(config, tokenizer, processor, tools)
    model = omega_conf_to_dataclass(config.actor_rollout_ref.model)
    builder = create_continuous_token_builder(
        tokenizer,
        hf_model_type=model.hf_config.model_type,
        chat_template_kwargs=config.data.get("apply_chat_template_kwargs", {}),
        mm_processor_kwargs=config.data.get("mm_processor_kwargs", {}),
        processor=processor,
    )
    return lambda messages: builder.build_initial_tokens(messages, tools=tools)


def _prompt_encoder_of_0_9_0(
    config: DictConfig, tokenizer: Any, processor: Any, tools: Any
) -> Callable[[Messages], list[int]]:
    """In verl 0.9.0 the token builder has other arguments, and is used only if the config asks for it."""
    from verl.utils.tokenizer import build_multimodal_processor_inputs, normalize_token_ids
    from verl.utils.tokenizer.chat_template import apply_chat_template

    model, options = config.actor_rollout_ref.model, config.data.get("apply_chat_template_kwargs", {})
    if config.data.continuous_token.enable and processor is None:
        builder = create_continuous_token_builder(
            tokenizer,
            model_family=config.data.continuous_token.model_family,
            model_path=model.path,
            tokenizer_name_or_path=model.tokenizer_path,
            chat_template_kwargs=options,
        )
        return lambda messages: builder.build_initial_tokens(messages, tools=tools)

    def encode(messages: Messages) -> list[int]:
        given = {"tools": tools, "add_generation_prompt": True, **options}
        if processor is None:
            return normalize_token_ids(apply_chat_template(tokenizer, messages, tokenize=True, **given))
        text = apply_chat_template(processor, messages, tokenize=False, **given)
        return normalize_token_ids(build_multimodal_processor_inputs(processor, text=[text])["input_ids"])

    return encode


def _fetch(keys: list[str], partition: str, tensors: list[str]) -> list[dict[str, Any]]:
    """The fields that the sampler reads, for each key."""
    data = tq.kv_batch_get(keys, partition, select_fields=["extra_info", "extra_fields", *tensors])
    if "rm_scores" not in data and len(keys) > 1:
        # verl stores no score for a reward of None, and the queue returns only the fields that all keys have.
        half = len(keys) // 2
        return _fetch(keys[:half], partition, tensors) + _fetch(keys[half:], partition, tensors)
    columns = {name: _values(data[name]) for name in ("extra_info", "extra_fields") if name in data}
    columns |= {name: data[name].unbind() for name in tensors if name in data}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _values(column: Iterable[Any]) -> list[Any]:
    """Depending on the queue's backend, the cells of a column come bare or wrapped by tensordict."""
    return [cell if isinstance(cell, dict | np.ndarray) else getattr(cell, "data", cell) for cell in column]
