"""The dataset class of the presets."""

from contextlib import nullcontext, suppress
from typing import Any

from omegaconf import DictConfig

from verl_composition.answers.boxes import opens_thinking
from verl_composition.chains.rows import Row
from verl_composition.curriculum.state import reading
from verl_composition.errors import CompositionError
from verl_composition.formats import Format
from verl_composition.plugin.data_files import DataFile, read_all
from verl_composition.plugin.drawing import prompts_of, without_long_rows
from verl_composition.plugin.internals import RowsDataset
from verl_composition.plugin.reward.custom import wrap_to_grade_parts, wrap_to_report_parts
from verl_composition.plugin.run import TrainerRun
from verl_composition.plugin.scorers import grades_parts, try_scorers
from verl_composition.plugin.training_set import TrainingSet
from verl_composition.reward.context import with_context
from verl_composition.reward.grade import CorrectnessRule
from verl_composition.sampling.bank_prompts import BankPrompts
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.prompts import DrawnPrompts
from verl_composition.sampling.source_rows import JoinedRows

_STATE_KEY = "verl_composition"
_LAST_TOKENS = 32


class CompositionDataset(RowsDataset):
    """verl's own dataset, except in a trainer whose sampler is `CompositionSampler`.

    There its files need share no schema, and each row tells the reward what it must know. As the training set, it draws
    rows as `composition.mode` says, and carries the curriculum into verl's checkpoints.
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
        self._served = run
        self._run = run if is_train else None
        """The run that is served, if this is its training set."""
        self._columns: set[str] = set()
        self._steps_done = 0
        self.prompts: DrawnPrompts | None = None
        super().__init__(data_files, tokenizer, config, processor, max_samples)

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
            row = super().__getitem__(item)
        return self._completed(self._served, row) if self._columns and self._served else row

    def state_dict(self) -> dict[str, Any]:
        """The loader stores this in `global_step_N/data.pt`."""
        if self._run is None or self.prompts is None:
            return {}
        state = {
            "version": Format.CHECKPOINT.version,
            "kind": self.prompts.kind,
            "prompts": self.prompts.state_dict(),
            "banks": self._bank_files,
            "shares": self.prompts.shares.state_dict(),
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
            if "shares" in state:
                self.prompts.shares.load_state_dict(state["shares"])
            self._run.topup.load_state_dict(state["topup"])
            self._run.topup_phase = self.prompts.phase = state["topup_phase"]
        say("Restored the curriculum from the checkpoint.")

    def __getstate__(self) -> dict[str, Any]:
        """verl's length filter sends the dataset to other processes, where the trainer cannot go."""
        return super().__getstate__() | dict.fromkeys(("_run", "_served", "_tokens_of", "prompts"))

    def own_rows(self) -> Any:
        if not (run := self._served):
            return None
        data, limit = run.config.data, self._limit(run)
        names = list(self.data_files)
        if not self._run:
            files = list(map(self._short, read_all(names, self.max_samples, data, run.settings.curriculum.seed)))
            table = JoinedRows(file.rows(data) for file in files)
            limit.warn_of_validation(table)
            self._meet(run, "validation", table)
            return files[0].table if len(files) == 1 else table
        found = TrainingSet.read(names, self.max_samples, data, run.settings)
        self._bank_files = [str(path.absolute()) for path in found.bank_files]
        for note in found.notes:
            say(note)
        found = without_long_rows(found, self._short, limit, data)
        self.prompts = prompts_of(found, limit, data, run.settings)
        self._meet(run, "training", JoinedRows(found.all_rows(data)))
        return self.prompts

    def _short(self, file: DataFile) -> DataFile:
        return DataFile(file.name, self.maybe_filter_out_long_prompts(file.table)) if len(file.table) else file

    def _meet(self, run: TrainerRun, use: str, table: JoinedRows) -> None:
        """Note the columns of these rows, and see to it that they will be graded rightly."""
        training, curriculum = run.settings.training, run.settings.curriculum
        self._columns = table.columns - {self.image_key, self.video_key, self.audio_key}
        try_scorers(run.given_config, training, use, table)
        prompts = (row[self.prompt_key] for rows in table.samples(1).values() for row in rows)
        pays_parts = curriculum.partial_credit or (curriculum.answer == "all" and curriculum.mode != "static")
        rule = CorrectnessRule(training.correct_metric, training.correct_above)
        if pays_parts or any(map(self._opens_thinking, prompts)) or grades_parts(table):
            if note := wrap_to_grade_parts(run.config, rule):
                say(f"note: {note}")
        elif isinstance(self.prompts, BankPrompts):
            wrap_to_report_parts(run.config, rule)

    def _completed(self, run: TrainerRun, row: Row) -> Row:
        """verl joins only rows with the same keys, and a reward function sees only `extra_info`."""
        row = dict.fromkeys(self._columns) | row
        source_key = run.config.data.reward_fn_key
        source = row.get("data_source") or row.get(source_key)
        defaults = {"agent_name": run.config.actor_rollout_ref.rollout.agent.default_agent_loop, source_key: source}
        row |= {key: value for key, value in defaults.items() if key in row and row[key] is None}
        prompt, credit = row["raw_prompt"], run.settings.curriculum.partial_credit
        info = with_context(row["extra_info"], prompt, self._opens_thinking(prompt), credit)
        return row | {"data_source": source, "extra_info": info}

    def _opens_thinking(self, messages: list[dict[str, Any]]) -> bool:
        # Pictures have no say in it.
        texts = [one if isinstance(one.get("content"), str) else one | {"content": ""} for one in messages]
        with suppress(Exception):  # a prompt that the template refuses fails in its rollouts, as in plain verl
            # Decoded as responses are: where the tags are special tokens, the reward never sees the closing one.
            return opens_thinking(
                self.tokenizer.decode(self._tokens_of(texts)[-_LAST_TOKENS:], skip_special_tokens=True)
            )
        return False

    def _limit(self, run: TrainerRun) -> LengthLimit:
        data, actor = run.config.data, run.config.actor_rollout_ref
        try:
            self._tokens_of = encode = run.trainer.prompt_encoder(self.tokenizer, self.processor, self.tool_schemas)
            encode([{"role": "user", "content": "What is 1 + 1?"}])
        except Exception as error:
            # In a rollout this would only mark every group as failed.
            raise CompositionError(
                f"The tokenizer of {actor.model.path} cannot render a chat prompt: {error} "
                "If it has no chat template, give it one with actor_rollout_ref.model.custom_chat_template."
            ) from error
        tokens, media = actor.rollout.prompt_length, (data.image_key, data.video_key, data.audio_key)
        own = tokens != data.max_prompt_length
        name = "actor_rollout_ref.rollout.prompt_length" if own else "data.max_prompt_length"
        return LengthLimit(
            lambda messages: len(encode(messages)),
            tokens,
            name,
            data.prompt_key,
            media,
            run.settings.training.max_redrawn,
        )
