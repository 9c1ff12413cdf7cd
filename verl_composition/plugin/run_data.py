"""Reads and checks a run's files, and fills in the plan. The launcher does this before Ray, and the trainer again."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from omegaconf import DictConfig

from verl_composition.analysis.seeds.drops import counted
from verl_composition.chains.composer import Role
from verl_composition.chains.types import Messages, Seed
from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.errors import CompositionError
from verl_composition.plugin.chat_template import ChatTemplate
from verl_composition.plugin.data_files import DataFile, Mask, read_all
from verl_composition.plugin.overlap import ValidationProblems
from verl_composition.plugin.plan import Overlap, Plan, SourcePlan
from verl_composition.plugin.reward.custom import note_on_parts
from verl_composition.plugin.scorers import grades_parts, reads_only_the_gold, try_scorers
from verl_composition.plugin.settings import RunSettings
from verl_composition.plugin.training_set import TrainingSet
from verl_composition.reward.trial import TrialResult
from verl_composition.sampling.bank_prompts import BankPrompts
from verl_composition.sampling.lengths import PROBES, LengthLimit
from verl_composition.sampling.prompts import DrawnPrompts, depth_of
from verl_composition.sampling.source_rows import JoinedRows

# The run's shallowest chains must fit the length limit at least this often.
_LEAST_SHARE_THAT_FITS = 0.05


class RunData:
    """A list of names is None if its files are not on this machine. Reading may fork, so load the tokenizer later."""

    def __init__(
        self,
        config: DictConfig,
        settings: RunSettings,
        plan: Plan,
        train_names: Sequence[str] | None,
        validation_names: Sequence[str] | None,
        max_samples: int,
    ) -> None:
        self._config, self._settings, self._plan = config, settings, plan
        self.trials: list[tuple[str, TrialResult]] = []
        """What each source's scorer did, those of training first."""
        chains, data = settings.curriculum, config.data
        self.grades_parts = bool(chains.partial_credit or (chains.answer == "all" and chains.composes))
        """Whether a score depends on more than the final answer: on earlier problems, or on unfinished thinking."""
        samples = data.get("val_max_samples", -1)
        self._validation = read_all(validation_names or (), samples, data, chains.seed)
        for file in self._validation:
            file.rows(data)  # This raises if the file has no prompts.
        self.training: TrainingSet | None = None
        if train_names is None:
            return
        held_out = ValidationProblems(self._validation, data)
        self.training = TrainingSet(train_names, max_samples, data, settings, held_out)
        plan.notes += self.training.notes
        if self._validation:
            plan.overlap = Overlap(
                len(held_out), len(held_out.found), held_out.rows, settings.training.exclude_validation
            )

    def checked_prompts(
        self, template: ChatTemplate | None, passes_filter: Callable[[DataFile], Mask] | None
    ) -> DrawnPrompts | None:
        """Make every check that is left, and return what draws the training rows. With no template, any length fits."""
        data, plan, prompts = self._config.data, self._plan, None
        if training := self.training:
            if passes_filter and data.get("filter_overlong_prompts", True):
                training.drop_long_rows(passes_filter)
            limit = template.limit if template else LengthLimit(len, 1 << 30, "", data.prompt_key, (), 1)
            prompts = training.prompts(
                limit, self._config.actor_rollout_ref.rollout.n, reads_only_the_gold(self._config)
            )
            curriculum = prompts.curriculum if isinstance(prompts, BankPrompts) else None
            plan.training = training.source_plans(partial(_can_join, curriculum))
            rows = training.distinct_rows()
            if curriculum and max(curriculum.settings.depths) > 1:
                plan.example_depth, example = _example_chain(curriculum, limit)
            else:
                plan.example_depth, example = _example_row(rows, limit)
            plan.example = template.text(example) if template and example else _without_template(example)
            self._check_composing(training)
            self._try_scorers("training", rows, plan.training, template)
        if self._validation:
            plan.validation = self._validation_plans(template)
            rows = JoinedRows(file.distinct().rows(data) for file in self._validation)
            self._try_scorers("validation", rows, plan.validation, template)
        if self.grades_parts and (note := note_on_parts(self._config)):
            plan.notes.append(note)
        return prompts

    def _check_composing(self, training: TrainingSet) -> None:
        plan, settings = self._plan, self._settings.curriculum
        for source in plan.training:
            if source.rows == source.left_out.get("too_long"):
                plan.warnings.append(f"the source {source.name} is left out, because all its prompts are too long")
        if training.file_per_stage:
            plan.settings |= dict.fromkeys(("depth", "answer", "numbers"), "as in each stage's file")
            stages = "; ".join(
                f"{file.name}, {len(file.rows):,} distinct rows" for file in training.distinct_rows().files[:-1]
            )
            (plan.notes if plan.example_depth > 1 else plan.warnings).append(
                f"stages composes nothing here, because each file becomes a stage and is used as it is ({stages}). To "
                "compose them, use +composition=adaptive, or join them with `verl-compose prepare --keep-format`"
            )
        elif max(settings.depths) > 1 and not any(source.composed for source in plan.training):
            rows = sum(source.rows for source in plan.training)
            reasons = sum((Counter(one.passed) + Counter(one.left_out) for one in plan.training), Counter[str]())
            raise CompositionError(
                f"{settings.policy_name} composes, but no row can be composed: 0 of {rows:,} rows become seeds of a "
                f"chain ({counted(reasons)}). Use +composition=static, or composition.max_depth=1. If a source does "
                "hold problems with mathematical answers, name it in composition.always_compose."
            )
        if settings.numbers == "fresh" and len(training.bank):
            varied = [seed for seed in training.bank if seed.has_variants]
            share = f"{len(varied) / len(training.bank):.0%} of {len(training.bank):,}"
            plan.settings["numbers"] += f", in the seeds that have variants ({share})"
            if any(seed.format for seed in varied) and not reads_only_the_gold(self._config):
                plan.settings["numbers"] += ". Tails keep theirs, because your reward may read a copy of the gold"

    def _validation_plans(self, template: ChatTemplate | None) -> list[SourcePlan]:
        """verl drops a long prompt if `data.filter_overlong_prompts` is on, and otherwise cuts it from the left."""
        data, trainer = self._config.data, self._config.trainer
        validates = trainer.get("val_before_train", True) or trainer.test_freq > 0
        filters = bool(data.get("filter_overlong_prompts", True))
        agent = self._config.actor_rollout_ref.rollout.agent.default_agent_loop
        rows, dropped, cut, longest = Counter[str](), Counter[str](), 0, 0
        for file in self._validation:
            rows += file.source_counts(data)
            if template:
                # verl's filter counts the tools' schemas, but its single-turn agent does not show them.
                with_tools = filters or agent != "single_turn_agent" or "agent_name" in file.table.column_names
                lengths = template.lengths_above(file, min(template.limit.tokens, data.max_prompt_length), with_tools)
                is_dropped = (lengths > data.max_prompt_length) & filters
                dropped += file.where(is_dropped).source_counts(data)
                cut += len(file.where((lengths > template.limit.tokens) & ~is_dropped))
                longest = max(longest, lengths.max(initial=0))
        if template and cut and validates:
            raise CompositionError(
                f"{cut:,} of {rows.total():,} validation prompts are longer than {template.limit.name}="
                f"{template.limit.tokens}, and verl would cut them from the left. Raise it to {longest}, or leave them "
                "out with data.filter_overlong_prompts=true."
            )
        if dropped and dropped == rows:
            raise CompositionError(
                f"All validation prompts are longer than data.max_prompt_length={data.max_prompt_length}, so verl "
                f"would have none left. Raise it (the longest has {longest} tokens)."
            )
        return [
            SourcePlan(name, count, left_out={"too_long": dropped[name]} if dropped[name] else {})
            for name, count in rows.items()
        ]

    def _try_scorers(
        self, use: str, rows: JoinedRows, sources: list[SourcePlan], template: ChatTemplate | None
    ) -> None:
        trials = try_scorers(self._config, self._settings.training, use, rows)
        for source in sources:
            if trial := trials.get(source.name):
                source.scorer, source.correct = f"{trial.scorer}; {trial.summary}", trial.correct
        self.trials += trials.items()
        prompts = (row[self._config.data.prompt_key] for some in rows.samples(1).values() for row in some)
        self.grades_parts |= grades_parts(rows) or bool(template and any(map(template.opens_thinking, prompts)))


def _can_join(curriculum: Curriculum | None, seed: Seed) -> bool:
    if curriculum is None or max(curriculum.settings.depths) == 1:
        return False
    roles = {Role.FIRST: curriculum.settings.head_domains, Role.TAIL: curriculum.settings.tail_domains}
    return any(
        (not domains or seed.domain in domains) and not curriculum.composer.lacks(seed, role)
        for role, domains in roles.items()
    )


def _example_chain(curriculum: Curriculum, limit: LengthLimit) -> tuple[int, Messages]:
    """One of the shallowest chains, rather short so that it fits a screen. Raises if hardly any fits the limit."""
    depth = min(depth for depth in curriculum.settings.depths if depth > 1)
    try:
        prompts = curriculum.trial_prompts(PROBES, [depth])[depth]
    except CompositionError:  # In a very small bank a draw may fail by chance. One success shows that it can compose.
        prompts = curriculum.trial_prompts(1, [depth])[depth]
    lengths = [limit.count(prompt) for prompt in prompts]
    if (fitting := sum(length <= limit.tokens for length in lengths)) < _LEAST_SHARE_THAT_FITS * len(lengths):
        raise CompositionError(
            f"chains of depth {depth}: only {fitting} of {len(lengths)} sampled prompts fit {limit.name}={limit.tokens}"
            f", so next to nothing would be composed. Raise it (the longest has {max(lengths)} tokens)."
        )
    by_length = sorted(range(len(prompts)), key=lambda index: (lengths[index], len(str(prompts[index]))))
    return depth, prompts[by_length[fitting // 3]]


def _example_row(rows: JoinedRows, limit: LengthLimit) -> tuple[int, Messages]:
    """A short one of the deepest rows in a sample of each file. A row with media cannot be shown."""
    sample = [row for file in rows.files for some in JoinedRows([file]).samples(8).values() for row in some]
    found = [
        (depth_of(row.get("extra_info") or {}) or 1, prompt)
        for row in sample
        if (prompt := row[limit.prompt_key]) and not any(map(row.get, limit.media_keys))
        if all(isinstance(one, dict) and isinstance(one.get("content"), str) for one in prompt)
    ]
    return min(found, key=lambda pair: (-pair[0], len(str(pair[1]))), default=(1, []))


def _without_template(messages: Messages) -> str:
    return "\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)
