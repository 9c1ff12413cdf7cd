"""The dataset class of the presets."""

import random
from contextlib import nullcontext
from typing import Any

from omegaconf import DictConfig
from verl.utils.dataset.rl_dataset import RLHFDataset

from verl_composition.banks.bank import Bank, is_bank
from verl_composition.chains.rows import Row
from verl_composition.curriculum.state import reading
from verl_composition.errors import CompositionError
from verl_composition.formats import Format
from verl_composition.plugin.internals import RowsDataset
from verl_composition.plugin.run import TrainerRun
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.prompts import BankPrompts, FilePrompts, Prompts, StageFilePrompts

_STATE_KEY = "verl_composition"


class CompositionDataset(RowsDataset):
    """verl's own dataset, except as the training set of a trainer whose sampler is `CompositionSampler`.

    There it draws rows as `composition.mode` says, and carries the curriculum into verl's checkpoints.
    """

    def __init__(
        self,
        data_files: str | list[str],
        tokenizer: Any,
        config: DictConfig,
        processor: Any = None,
        max_samples: int = -1,
        is_train: bool | None = None,
    ) -> None:
        run = TrainerRun.of(config)
        if is_train is None:
            # The same file may serve both, so its name says nothing. verl builds the training set first.
            is_train = run is not None and run.trainer.train_dataset is None
        self._run = run if is_train else None
        self._steps_done = 0
        self.prompts: Prompts | None = None
        super().__init__(data_files, tokenizer, config, processor, max_samples)
        if run and not is_train:
            self._limit(run).warn_of_validation(self.dataframe)

    def __len__(self) -> int:
        if self._run is None:
            return super().__len__()
        # verl divides by the number of whole batches.
        length = max(super().__len__(), self.config.train_batch_size)
        # The loader asks for the length just before it applies a checkpoint, and there is no other hook between.
        self._run.trainer.repair_loader_state(length)
        return length

    def __getitem__(self, item: int) -> Row:
        if self._run and self.prompts is not None and self._steps_done != self._run.trainer.steps_done:
            # Stages follow verl's count of steps, also after a checkpoint that holds no state of ours.
            self._steps_done = self._run.trainer.steps_done
            self.prompts.set_step(self._steps_done)
        with self._run.stops.saving() if self._run else nullcontext():
            return super().__getitem__(item)

    def state_dict(self) -> dict[str, Any]:
        """The loader stores this in `global_step_N/data.pt`."""
        if self._run is None or self.prompts is None:
            return {}
        state = {
            "version": Format.CHECKPOINT.version,
            "kind": self.prompts.kind,
            "prompts": self.prompts.state_dict(),
            "topup": self._run.topup.state_dict(),
            "topup_phase": self._run.topup_phase,
        }
        return {_STATE_KEY: state}

    def load_state_dict(self, saved: Any) -> None:
        # Anything else is the state of the dataset class of a plain run.
        if self._run is None or self.prompts is None or not isinstance(saved, dict) or _STATE_KEY not in saved:
            return
        state = saved[_STATE_KEY]
        with reading(state, Format.CHECKPOINT, "the checkpoint's data.pt"):
            if state["kind"] != self.prompts.kind:
                say(f"The checkpoint's prompts came from {state['kind']}, so the curriculum starts afresh.")
                return
            self.prompts.load_state_dict(state["prompts"])
            self._run.topup.load_state_dict(state["topup"])
            self._run.topup_phase = state["topup_phase"]
        say("Restored the curriculum from the checkpoint.")

    def own_rows(self) -> Prompts | None:
        if self._run:
            self.prompts = self._training_prompts(self._run)
        return self.prompts

    def _training_prompts(self, run: TrainerRun) -> Prompts:
        settings, files = run.settings.curriculum, list(self.data_files)
        limit = self._limit(run)
        if not files:
            raise CompositionError("data.train_files is empty. Name a file to train on.")
        if settings.mode == "static":
            return FilePrompts({", ".join(files): self._table(files)}, limit, settings.seed)
        if settings.mode == "stages" and len(files) > 1 and not all(map(is_bank, files)):
            if settings.stage_depths:
                raise CompositionError(
                    "composition.stage_depths needs a bank to compose from, but data.train_files holds one file a "
                    "stage. Remove it, or train on the file that `verl-compose prepare` writes."
                )
            tables = {f"{file} (stage {n})": self._table([file]) for n, file in enumerate(files, 1)}
            say(f"One file a stage: {'; '.join(f'{name}, {len(table)} rows' for name, table in tables.items())}.")
            return StageFilePrompts(tables, limit, settings)
        bank = self._bank(files, settings.mode, settings.seed)
        say(f"Composing from {len(bank)} seeds, at depths {', '.join(map(str, settings.depths))}.")
        return BankPrompts(bank, limit, settings)

    def _limit(self, run: TrainerRun) -> LengthLimit:
        data, actor = run.config.data, run.config.actor_rollout_ref
        try:
            count = run.trainer.prompt_counter(self.tokenizer, self.processor, self.tool_schemas)
            count([{"role": "user", "content": "What is 1 + 1?"}])
        except Exception as error:
            # In a rollout this would only mark every group as failed.
            raise CompositionError(
                f"The tokenizer of {actor.model.path} cannot render a chat prompt: {error} "
                "If it has no chat template, give it one with actor_rollout_ref.model.custom_chat_template."
            ) from error
        tokens, media = actor.rollout.prompt_length, (data.image_key, data.video_key, data.audio_key)
        own = tokens != data.max_prompt_length
        name = "actor_rollout_ref.rollout.prompt_length" if own else "data.max_prompt_length"
        return LengthLimit(count, tokens, name, data.prompt_key, media, run.settings.training.max_redrawn)

    def _table(self, files: list[str]) -> Any:
        return RLHFDataset(files, self.tokenizer, self.config, self.processor, self.max_samples).dataframe

    def _bank(self, files: list[str], mode: str, rng_seed: int) -> Bank:
        try:
            bank = Bank.read(*files)
        except CompositionError as error:
            several = ", or give one file for each of two or more stages" if mode == "stages" else ""
            raise CompositionError(
                f"data.train_files: {error} To train on files as they are, use +composition=static{several}."
            ) from error
        if 0 < self.max_samples < len(bank):
            bank = Bank(random.Random(rng_seed).sample(list(bank), self.max_samples), bank.style)
        return bank
