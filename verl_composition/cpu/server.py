"""A rollout server with the interface of verl's vLLM server, on plain transformers."""

import asyncio
from dataclasses import dataclass
from threading import Event
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from verl.workers.rollout.replica import TokenOutput

from verl_composition.cpu.decoding import DecodeParams, decode, stop_tokens
from verl_composition.cpu.launch import ROLLOUT_NAME

# Requests arrive one at a time. A batch starts when no new one has arrived for this long.
_GATHER_SECONDS = 0.03
# Bounds a batch's memory: for a model of 135M parameters, the cache of this many tokens takes 3 GB.
_MAX_BATCH_TOKENS = 65_536


@dataclass(slots=True)
class _Request:
    prompt: list[int]
    sampling: DecodeParams
    wants_log_probs: bool
    reply: asyncio.Future[TokenOutput]


class CpuServer:
    """`config` is verl's `RolloutConfig`, and `model_config` its `HFModelConfig`."""

    def __init__(self, config: Any, model_config: Any, replica_rank: int = 0) -> None:
        self._config = config
        # As with vLLM, `engine_kwargs` win over the key of the same name.
        self._batch_size = config.engine_kwargs.get(ROLLOUT_NAME, {}).get("max_num_seqs") or config.max_num_seqs
        # Random weights, so that a fault in the trainer's weight updates cannot pass for a working run.
        self._model = AutoModelForCausalLM.from_config(
            model_config.hf_config, dtype=torch.float32, trust_remote_code=model_config.trust_remote_code
        ).eval()
        self._stop_tokens = stop_tokens(model_config.tokenizer, model_config.hf_config, model_config.generation_config)
        self._context = config.max_model_len or self._model.config.max_position_embeddings
        self._generator = torch.Generator().manual_seed((config.seed or 0) + replica_rank)
        self._step: int | None = None
        self._waiting: list[_Request] = []
        self._serving: asyncio.Task[None] | None = None
        self._model_free = asyncio.Lock()
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._rejecting = False
        self._abort = Event()  # for the thread that decodes

    async def set_weights(self, weights: dict[str, torch.Tensor], step: int | None) -> None:
        async with self._model_free:
            self._model.load_state_dict(weights, strict=True)
            self._step = step

    async def generate(self, prompt_ids: list[int], sampling_params: dict[str, Any], **_: object) -> TokenOutput:
        sampling = self._sampling(len(prompt_ids), sampling_params)
        while not self._unpaused.is_set():
            if self._rejecting:
                return self._aborted()
            await self._unpaused.wait()
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append(_Request(list(prompt_ids), sampling, bool(sampling_params.get("logprobs")), reply))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        # Shielded, so that a cancelled caller does not cancel a future that its batch will still complete.
        return await asyncio.shield(reply)

    async def abort_all_requests(self, reject_request: bool = False) -> None:
        """End every request with the tokens that it has, and pause. verl's async trainers then ask for the rest.

        Later requests wait for `resume_generation`. With `reject_request` they are aborted, and go to another server.
        """
        self._unpaused.clear()
        self._rejecting = reject_request
        self._abort.set()
        while self._waiting:
            self._waiting.pop(0).reply.set_result(self._aborted())
        async with self._model_free:
            self._abort.clear()

    async def resume_generation(self) -> None:
        self._rejecting = False
        self._unpaused.set()

    async def wake_up(self) -> None:
        """There is no accelerator memory to take or to give back."""

    sleep = clear_kv_cache = release_kv_cache = resume_kv_cache = wake_up

    def _aborted(self) -> TokenOutput:
        return TokenOutput(token_ids=[], stop_reason="aborted", extra_fields={"global_steps": self._step})

    def _sampling(self, prompt_length: int, params: dict[str, Any]) -> DecodeParams:
        config, room = self._config, self._context - prompt_length
        if room < 1:
            raise ValueError(f"A prompt of {prompt_length} tokens leaves no room in a context of {self._context}.")
        usual = min(config.response_length, config.prompt_length + config.response_length - prompt_length)
        wanted = params.get("max_tokens", params.get("max_new_tokens", usual))
        stops = frozenset() if params.get("ignore_eos", config.ignore_eos) else self._stop_tokens
        return DecodeParams(
            max_tokens=max(1, min(wanted, room)),
            stop_tokens=stops.union(params.get("stop_token_ids") or ()),
            temperature=params.get("temperature", 1.0),
            top_k=params.get("top_k", -1),
            top_p=params.get("top_p", 1.0),
        )

    async def _serve(self) -> None:
        while self._waiting:
            seen = 0
            while seen < len(self._waiting) < self._batch_size:
                seen = len(self._waiting)
                await asyncio.sleep(_GATHER_SECONDS)
            async with self._model_free:
                if self._waiting:
                    await self._answer(self._next_batch())

    def _next_batch(self) -> list[_Request]:
        """The oldest request, and as many with the same sampling as fit beside it."""
        sampling = self._waiting[0].sampling
        batch: list[_Request] = []
        left, width = [], 0
        for request in self._waiting:
            wider = max(width, len(request.prompt) + sampling.max_tokens)
            fits = len(batch) < self._batch_size and len(batch) * wider < _MAX_BATCH_TOKENS
            if fits and request.sampling == sampling:
                batch.append(request)
                width = wider
            else:
                left.append(request)
        self._waiting = left
        return batch

    async def _answer(self, batch: list[_Request]) -> None:
        prompts, sampling = [request.prompt for request in batch], batch[0].sampling
        try:
            responses = await asyncio.to_thread(decode, self._model, prompts, sampling, self._generator, self._abort)
        except Exception as error:
            for request in batch:
                request.reply.set_exception(error)
            return
        for request, response in zip(batch, responses, strict=True):
            output = TokenOutput(
                token_ids=response.tokens,
                log_probs=response.log_probs if request.wants_log_probs else None,
                # Like verl's vLLM server, report a response that reached the length limit as completed too.
                stop_reason="aborted" if response.is_aborted else "completed",
                extra_fields={"global_steps": self._step},
            )
            request.reply.set_result(output)
