"""verl's real config, trainer, loader and queue without any model: a script stands in for the rollout workers."""

import copy
import functools
from dataclasses import dataclass, field
from pathlib import Path

from omegaconf import OmegaConf

from verl_composition import Bank, Head, Seed, Site
from verl_composition.chains.types import Span

RIGHT, WRONG = {"score": 1.0, "acc": 1.0}, {"score": 0.0, "acc": 0.0}
ALL_RIGHT, ALL_WRONG, MIXED = [RIGHT] * 4, [WRONG] * 4, [RIGHT, WRONG] * 2

ENGINE = "actor_rollout_ref.rollout.name=vllm"
"""verl has no default engine, and the check before a run asks for one."""


def config_folder():
    import verl

    return str(Path(verl.__file__).parent / "trainer" / "config")


def compose(*overrides, **options):
    """Hydra's own composition of verl's config, with the presets that the installed entry point stored."""
    import hydra

    with hydra.initialize_config_dir(config_folder(), version_base=None):
        return hydra.compose("ppo_trainer", list(overrides), **options)


@functools.cache
def _composed(preset):
    return compose(*([f"+composition={preset}"] if preset else []))


def configure(preset, changes=None):
    """As `compose`, which takes a second, with dotted keys set afterwards."""
    config = copy.deepcopy(_composed(preset))
    for key, value in (changes or {}).items():
        OmegaConf.update(config, key, value, force_add=True)
    return config


def write_bank(path, numbers=range(40), padding=""):
    """Seed n prints 100 + n, which is its site, and has the answer 1000 + n."""
    seeds = []
    for n in numbers:
        problem = f"Ada has {100 + n} pens and buys nine hundred.{padding} How many has she now?"
        site = Site(100 + n, (Span(8, 11),), strict=True)
        seeds.append(Seed.create(problem, str(1000 + n), heads=[Head(1000 + n)], sites=[site]))
    Bank(seeds).write(path)
    return str(path)


def write_rows(path, prompts, **columns):
    """Somebody else's verl file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [
        {
            "data_source": "theirs",
            "prompt": [{"role": "user", "content": prompt}],
            "reward_model": {"ground_truth": "17"},
            "extra_info": {"index": index},
            **columns,
        }
        for index, prompt in enumerate(prompts)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path)
    return str(path)


@dataclass
class Group:
    """What a script may return in place of a bare list of reward results. A result of None is a failed rollout."""

    results: list
    polls: float = 0
    """How many polls of the queue pass before it ends."""
    lengths: list = field(default_factory=list)
    outputs: int = 1
    penalty: float = 0
    last_token: int = -1


class Rollouts:
    """In the place of verl's AgentLoopManagerTQ, and of the sampler's clock: a poll takes one second and no time."""

    def __init__(self, script):
        self.script = script
        self.rows = []
        self.submissions = []
        self.now = 0
        self._running = []

    def generate_sequences(self, batch):
        partition = "val" if "validate" in batch else "train"
        self.submissions.append((self.now, len(batch)))
        names = [name for name in ("uid", "raw_prompt", "extra_info", "reward_model", "data_source") if name in batch]
        for index in range(len(batch)):
            row = {name: batch.get(name)[index].data for name in names}
            row.update(number=len(self.rows), partition=partition, text=row["raw_prompt"][-1]["content"])
            self.rows.append(row)
            group = self.script(row)
            group = group if isinstance(group, Group) else Group(group)
            self._running.append((self.now + group.polls, partition, row, group))
        self._deliver()

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += 1
        self._deliver()

    def _deliver(self):
        import torch
        import transfer_queue as tq
        from verl.utils.tensordict_utils import list_of_dict_to_tensordict

        due = [entry for entry in self._running if entry[0] <= self.now]
        self._running = [entry for entry in self._running if entry[0] > self.now]
        keys, fields, tags = [], [], []
        for _, _, row, group in due:
            for session, result in enumerate(group.results):
                length = group.lengths[session] if group.lengths else 2
                for output in range(group.outputs if result else 0):
                    keys.append(f"{row['uid']}_{session}_{output}")
                    stored = {
                        name: cell for name, cell in row.items() if name not in ("uid", "number", "partition", "text")
                    }
                    stored["responses"] = torch.full((length,), group.last_token)
                    if due[0][1] == "val":
                        stored |= {"uid": row["uid"], "num_turns": 2, "prompts": torch.ones(5, dtype=torch.long)}
                        stored["responses"] = stored["responses"].abs()
                    if result["score"] is not None:
                        stored["rm_scores"] = torch.tensor([0.0] * (length - 1) + [result["score"] - group.penalty])
                    fields.append({"extra_fields": {"reward_extra_info": result}, **stored})
                    tags.append({"status": "success", "prompt_len": 5, "response_len": length})
        for scored in (True, False):
            # All keys of one call must have the same fields.
            if chosen := [one for one in zip(keys, fields, tags, strict=True) if ("rm_scores" in one[1]) == scored]:
                names, cells, labels = map(list, zip(*chosen, strict=True))
                tq.kv_batch_put(names, due[0][1], fields=list_of_dict_to_tensordict(cells), tags=labels)
        if due:
            statuses = [{"status": "failure" if None in group.results else "finished"} for *_, group in due]
            tq.kv_batch_put(keys=[row["uid"] for _, _, row, _ in due], partition_id=due[0][1], tags=statuses)


class Harness:
    """verl's trainer as it stands when it is about to load the models."""

    def __init__(self, config, script):
        from verl.trainer.ppo.v1 import get_trainer_cls

        OmegaConf.resolve(config)
        self.trainer = trainer = get_trainer_cls(config.trainer.v1.trainer_mode)(config)
        trainer._init_tokenizer()
        trainer._init_dataloader()
        trainer.global_steps = 0
        trainer.agent_loop_manager = self.rollouts = Rollouts(script)

    def step(self):
        """Sample as `fit` does. Returns the rows trained on, the rows submitted and the metrics."""
        from unittest.mock import patch

        import transfer_queue as tq

        trainer, before = self.trainer, len(self.rollouts.rows)
        trainer.global_steps += 1
        trainer.prepare_step()
        with patch("verl_composition.sampling.step.time", self.rollouts):
            batch, metrics = trainer.replay_buffer.sample(
                global_steps=trainer.global_steps, partition_id="train", batch_size=trainer.config.data.train_batch_size
            )
        assert set(tq.kv_list()["train"]) == set(batch.keys), "the queue must hold the batch and nothing else"
        scores = tq.kv_batch_get(batch.keys, "train", select_fields=["rm_scores"])["rm_scores"].unbind()
        rewards = {key: float(one.sum()) for key, one in sorted(zip(batch.keys, scores, strict=True))}
        tq.kv_clear(keys=batch.keys, partition_id="train")
        uids, rows = {key.split("_")[0] for key in batch.keys}, self.rollouts.rows[before:]
        metrics = {name.removeprefix("composition/"): value for name, value in metrics.items()}
        trained = [row for row in rows if row["uid"] in uids]
        paid = [[reward for key, reward in rewards.items() if key.startswith(row["uid"])] for row in trained]
        return Step(trained, rows, metrics, paid)

    def save(self, path):
        import torch

        torch.save(self.trainer.train_dataloader.state_dict(), path)
        return path

    def resume(self, path, step):
        import torch

        self.trainer.global_steps = step
        self.trainer.train_dataloader.load_state_dict(torch.load(path, weights_only=False))
        return self


@dataclass
class Step:
    trained: list
    submitted: list
    metrics: dict
    rewards: list
    """Of each group trained on, as the trainer will read them."""

    @property
    def texts(self):
        return [row["text"] for row in self.submitted]

    @property
    def depths(self):
        return {row["extra_info"]["depth"] for row in self.submitted}
