"""Run under verl 0.7 or 0.8 with Hydra overrides: reads and scores the training files as its trainer would.

Prints, as JSON, what verl's own reward worker gives a right, a wrong and an empty response to each row.
"""

import asyncio
import json
import sys
from pathlib import Path

import hydra
import torch
import verl
from verl.experimental import reward_loop
from verl.experimental.reward_loop.reward_loop import RewardLoopWorker
from verl.trainer.main_ppo import create_rl_dataset
from verl.utils import hf_tokenizer
from verl.utils.dataset.rl_dataset import collate_fn
from verl.utils.import_utils import load_extern_object


class Characters:
    """In the place of the worker's tokenizer, so that any response can be given."""

    def decode(self, ids, **options):
        return "".join(map(chr, ids.tolist()))


async def score(config, dataset):
    worker = getattr(RewardLoopWorker, "__ray_actor_class__", RewardLoopWorker)(config)
    (getattr(worker, "reward_manager", None) or worker.reward_loop).tokenizer = Characters()
    results = []
    for index in range(len(dataset)):
        row = dataset[index]
        gold = row["reward_model"]["ground_truth"]
        # The second form needs our symbolic worker, started here from one of verl's threads.
        right = rf"\boxed{{\frac{{2 \cdot {gold}}}{{2}}}}", rf"\boxed{{{gold} (\sin^2 1 + \cos^2 1)}}"
        right = (f"#### {gold}",) * 2 if row["data_source"] == "openai/gsm8k" else right
        results.append({"source": row["data_source"], "prompt": row["raw_prompt"], "scored": []})
        for response in (*right, rf"\boxed{{{gold}1}}", "I give up."):
            ids = torch.tensor(list(map(ord, response)))
            batch = collate_fn([{**row, "responses": ids, "attention_mask": torch.ones_like(ids)}])
            results[-1]["scored"].append(await worker.compute_score(verl.DataProto.from_single_dict(batch)))
    return results


def refusal():
    try:
        load_extern_object("pkg://verl_composition.plugin", "CompositionSampler")
    except Exception as error:
        return str(error)


if __name__ == "__main__":
    loaded = [name for name in sys.modules if name.startswith("verl_compos")]
    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer" / "config"), version_base=None):
        config = hydra.compose("ppo_trainer", sys.argv[1:])
    if hasattr(reward_loop, "migrate_legacy_reward_impl"):
        config = reward_loop.migrate_legacy_reward_impl(config)
    tokenizer = hf_tokenizer(config.actor_rollout_ref.model.path)
    rows = asyncio.run(score(config, create_rl_dataset(config.data.train_files, config.data, tokenizer, None)))
    print(json.dumps({"version": verl.__version__, "loaded": loaded, "rows": rows, "refusal": refusal()}))
