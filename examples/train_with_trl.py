"""GRPO in TRL on composed prompts: from a finished file, or composed as training goes. docs/python.md explains it.

python examples/train_with_trl.py --model MODEL --file train.parquet --output_dir runs/static
python examples/train_with_trl.py --model MODEL --bank bank.parquet --output_dir runs/live --max_steps 250
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from datasets import IterableDataset, load_dataset
from transformers import AutoTokenizer, HfArgumentParser, TrainerCallback, TrainerState
from transformers.trainer_callback import ExportableState
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer

from verl_composition import Bank, CompositionError, Curriculum, Grade, Grader, GroupOutcome


@dataclass
class Arguments:
    model: str = field(metadata={"help": "A hub name or a folder."})
    file: str = field(default="", metadata={"help": "A finished file, from `verl-compose build`."})
    bank: str = field(default="", metadata={"help": "A bank to compose from, from `verl-compose prepare`."})
    settings: str = field(default="{}", metadata={"help": 'The curriculum\'s, as JSON: {"max_depth": 4}.'})
    max_prompt_tokens: int = field(default=2048, metadata={"help": "A longer prompt is drawn again, or left out."})


def grade(limit: int | None, end_token: int, **batch: Any) -> list[Grade]:
    """Grade each completion by its last box. One that was cut off is wrong, whatever it boxed."""
    grader, grades = Grader("boxed"), []
    for index, (messages, tokens) in enumerate(zip(batch["completions"], batch["completion_ids"], strict=True)):
        row = {name: batch[name][index] for name in ("reward_model", "extra_info")}
        row["prompt"] = batch["prompts"][index]
        cut_off = len(tokens) == limit and tokens[-1] != end_token
        grades.append(grader.grade(messages[-1]["content"], row, cut_off=cut_off, tokens=len(tokens)))
    return grades


class Live(TrainerCallback, ExportableState):
    """Feeds TRL from a Curriculum and reports back. Every process has a copy, and sees all groups, so they agree."""

    def __init__(self, curriculum: Curriculum, group_size: int) -> None:
        self.curriculum, self.group_size = curriculum, group_size

    def dataset(self) -> IterableDataset:
        def rows() -> Iterator[dict[str, Any]]:
            while True:
                chain = self.curriculum.draw()
                gold, info = {"ground_truth": chain.answer}, {"chain": chain.record}
                yield {"prompt": chain.messages, "reward_model": gold, "extra_info": info, "key": chain.key}

        return IterableDataset.from_generator(rows)

    def observe(self, grades: list[Grade], batch: dict[str, Any]) -> None:
        # A group's completions lie side by side, but may be split between processes.
        everyone = gather_object(list(zip(batch["key"], batch["extra_info"], grades, strict=True)))
        for start in range(0, len(everyone), self.group_size):
            keys, infos, group = zip(*everyone[start : start + self.group_size], strict=True)
            self.curriculum.observe(keys[0], GroupOutcome.from_grades(group, infos[0]["chain"]))
        for name, value in self.curriculum.end_step().items():
            batch["log_metric"](f"composition/{name}", value)

    def state(self) -> dict[str, Any]:
        """The trainer keeps this in each checkpoint's trainer_state.json."""
        return self.curriculum.state_dict()

    def resume(self, checkpoint: str) -> None:
        saved = TrainerState.load_from_json(Path(checkpoint, "trainer_state.json")).stateful_callbacks
        if state := saved.get(type(self).__name__):
            self.curriculum.load_state_dict(state)


def main() -> None:
    arguments, config = HfArgumentParser((Arguments, GRPOConfig)).parse_args_into_dataclasses()
    if bool(arguments.file) == bool(arguments.bank):
        raise CompositionError("Give either --file or --bank.")
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    checkpoint = config.resume_from_checkpoint
    if not checkpoint and Path(config.output_dir).is_dir():
        checkpoint = get_last_checkpoint(config.output_dir)

    def fits(messages: list[dict[str, str]]) -> bool:
        options = config.chat_template_kwargs or {}
        encoded = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True, **options)
        return len(encoded["input_ids"]) <= arguments.max_prompt_tokens

    live = None
    if arguments.bank:
        curriculum = Curriculum(
            Bank.read(arguments.bank), json.loads(arguments.settings), fits, group_size=config.num_generations
        )
        live = Live(curriculum, config.num_generations)
        if checkpoint:
            live.resume(checkpoint)
        dataset = live.dataset()
        # A shuffle would draw 1,000 prompts ahead of their feedback, and a resume would draw again all that it skips.
        config.shuffle_dataset, config.ignore_data_skip = False, True
    else:
        dataset = load_dataset("parquet", data_files=arguments.file, split="train").filter(fits, input_columns="prompt")

    def reward(**batch: Any) -> list[float]:
        grades = grade(config.max_completion_length, tokenizer.eos_token_id, **batch)
        if live and "key" in batch:
            live.observe(grades, batch)
        return [one.score for one in grades]

    trainer = GRPOTrainer(
        arguments.model, reward, config, dataset, processing_class=tokenizer, callbacks=[live] if live else []
    )
    trainer.train(checkpoint)
    trainer.save_model()


if __name__ == "__main__":
    try:
        main()
    except CompositionError as error:
        raise SystemExit(f"error: {error}") from None
