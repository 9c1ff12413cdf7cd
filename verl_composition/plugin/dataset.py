"""The dataset class of the presets."""

from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig
from verl.utils.fs import copy_to_local

from verl_composition.analysis.bank import is_bank
from verl_composition.chains.rows import Row
from verl_composition.curriculum.state import reading
from verl_composition.formats import Format
from verl_composition.plugin.chat_template import ChatTemplate
from verl_composition.plugin.data_files import DataFile, Mask, file_names, read_all
from verl_composition.plugin.internals import RowsDataset
from verl_composition.plugin.preparing import starting_up
from verl_composition.plugin.reward.custom import wrap_to_grade_parts, wrap_to_report_parts
from verl_composition.plugin.run import TrainerRun
from verl_composition.plugin.run_data import RunData
from verl_composition.reward.context import with_context
from verl_composition.sampling.bank_prompts import BankPrompts
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.prompts import DrawnPrompts
from verl_composition.sampling.seed_files import SeedFiles
from verl_composition.sampling.source_rows import JoinedRows

_STATE_KEY = "verl_composition"
_NUMBER = "composition_number"


class CompositionDataset(RowsDataset):
    """Behaves as verl's own dataset, unless the trainer's sampler is `CompositionSampler`.

    With that sampler, its files need not share a schema, and each row carries what the reward must know. As the
    training set, it also draws or composes each row when verl asks for it, and saves the curriculum in checkpoints.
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
        self._run = run = TrainerRun.of(config)
        # One file may serve training and validation, so its name says nothing. verl builds the training set first.
        self._is_train = bool(run and (run.trainer.train_dataset is None if is_train is None else is_train))
        self._steps_done = 0
        self.prompts: DrawnPrompts | None = None
        """Draws the training rows. None in a validation set."""
        super().__init__(data_files, tokenizer, config, processor, max_samples)

    def load_rows(self) -> Any:
        if not (run := self._run):
            return None
        data, names = run.config.data, list(self.data_files)
        redrawn = run.settings.training.max_redrawn
        self._template = ChatTemplate(run.config, redrawn, self.tokenizer, self.processor, self.tool_schemas)
        if self._is_train:
            self.prompts, table = self._start(run, names)
            rows: Any = self.prompts
        else:
            files = read_all(names, self.max_samples, data, run.settings.curriculum.seed)
            files = [file.where(self._passes_filter(file)) for file in files]
            rows = table = JoinedRows(file.rows(data) for file in files)
            if len(files) == 1 and not files[0].ids:  # A derived class may expect a `datasets.Dataset`.
                rows = files[0].table.select(files[0].copy_of)
        self._columns = table.columns - {self.image_key, self.video_key, self.audio_key}
        return rows

    def __len__(self) -> int:
        if not (self._run and self._is_train):
            return super().__len__()
        # verl divides by the number of whole batches, so there must be at least one.
        length = max(super().__len__(), self.config.train_batch_size)
        # The loader asks for the length just before it applies a checkpoint, and there is no other hook in between.
        self._run.trainer.repair_loader_state(length)
        return length

    def __getitem__(self, item: int) -> Row:
        if not (run := self._run):
            return super().__getitem__(item)
        if self.prompts is None:
            return self._completed(run, super().__getitem__(item))
        if self._steps_done != run.trainer.steps_done:
            # Stages follow verl's count of steps, also after a checkpoint that holds no state of ours.
            self._steps_done = run.trainer.steps_done
            self.prompts.set_step(self._steps_done)
        with run.saving_on_stop():
            return self._completed(run, super().__getitem__(item))

    def state_dict(self) -> dict[str, Any]:
        """verl's loader stores this in `global_step_N/data.pt`."""
        if (prompts := self.prompts) is None or not (run := self._run):
            return {}
        state = {
            "version": Format.CHECKPOINT.version,
            "kind": prompts.kind,
            "run": run.recorder.state_dict() if run.recorder else {},
            "prompts": prompts.mark() if run.is_marking else prompts.state_dict(),
            "banks": self._bank_files,
            "shares": prompts.mix.state_dict(),
            "topup": prompts.topup.state_dict(),
            "topup_phase": prompts.topup_phase,
        }
        return {_STATE_KEY: state}

    def load_state_dict(self, saved: Any) -> None:
        # A checkpoint without our key comes from a run with another dataset class.
        if (prompts := self.prompts) is None or not isinstance(saved, dict) or _STATE_KEY not in saved:
            return
        state = saved[_STATE_KEY]
        with reading(state, Format.CHECKPOINT, "the checkpoint's data.pt"):
            if self._run:
                self._run.restored = state.get("run", {})
            if state["kind"] != prompts.kind:
                say(f"The checkpoint's prompts came from {state['kind']}, so the curriculum starts afresh.")
                return
            prompts.load_state_dict(state["prompts"])
            if "shares" in state:
                prompts.mix.load_state_dict(state["shares"])
            prompts.topup.load_state_dict(state["topup"])
            prompts.topup_phase = state["topup_phase"]
        match = prompts.curriculum.match if isinstance(prompts, BankPrompts) and prompts.curriculum else None
        say(f"Restored the curriculum from the checkpoint. {match or ''}")

    def __getstate__(self) -> dict[str, Any]:
        """verl's length filter sends the dataset to other processes, and the trainer cannot be pickled."""
        return super().__getstate__() | dict.fromkeys(("_run", "_template", "prompts"))

    def _start(self, run: TrainerRun, names: list[str]) -> tuple[DrawnPrompts, JoinedRows]:
        """Check the run's files, set up the reward and print the plan. Returns the prompts and the rows behind them."""
        validation = [copy_to_local(name, self.cache_dir) for name in file_names(run.config.data, "val_files")]
        with starting_up():
            found = RunData(run.given_config, run.settings, run.plan, names, validation, self.max_samples)
            prompts = found.checked_prompts(self._template, self._passes_filter)
        assert found.training and prompts is not None
        self._bank_files = [str(path.absolute()) for path in found.training.bank_files]
        banks = found.training.bank_files or [Path(name).expanduser() for name in names if is_bank(name)]
        run.seed_files = SeedFiles(banks, found.training.origins)
        for source, result in found.trials:
            run.scales.setdefault(source, result.rule.scale)
        if found.grades_parts:
            wrap_to_grade_parts(run.config, run.settings.training.rule)
        elif isinstance(prompts, BankPrompts):
            wrap_to_report_parts(run.config, run.settings.training.rule)
        run.plan.show_in_trainer()
        return prompts, found.training.distinct_rows()

    def _passes_filter(self, file: DataFile) -> Mask:
        """Run verl's own `data.filter_overlong_prompts`, on one of each set of copies."""
        passes = np.full(len(file.table), not self.filter_overlong_prompts)
        if self.filter_overlong_prompts and len(file):
            numbered = file.table.add_column(_NUMBER, np.arange(len(file.table))).select(file.used)
            passes[list(self.maybe_filter_out_long_prompts(numbered).select_columns(_NUMBER)[:][_NUMBER])] = True
        return passes

    def _completed(self, run: TrainerRun, row: Row) -> Row:
        """Add the other files' columns, since verl batches only rows with the same keys, and the reward's context."""
        row = dict.fromkeys(self._columns) | row
        source_key = run.config.data.reward_fn_key
        source = row.get("data_source") or row.get(source_key)
        defaults = {"agent_name": run.config.actor_rollout_ref.rollout.agent.default_agent_loop, source_key: source}
        row |= {key: value for key, value in defaults.items() if key in row and row[key] is None}
        prompt, credit = row["raw_prompt"], run.settings.curriculum.partial_credit
        scale = run.scales[str(row.get(source_key, source))]
        info = with_context(row["extra_info"], prompt, self._template.opens_thinking(prompt), credit, scale)
        return row | {"data_source": source, "extra_info": info}
