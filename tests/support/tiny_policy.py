"""The package's toy model and seeds, with the sizes for a quick run of verl."""

from dataclasses import dataclass
from pathlib import Path

from verl_composition.cpu.toy import ANSWERS, EVEN, write_model, write_seeds

TWO_ANSWERS = {
    f"Problem 1: \\boxed{{{first}}}\nProblem 2: \\boxed{{{second}}}": 0.25 for first in ANSWERS for second in ANSWERS
}


@dataclass(frozen=True)
class TinyPolicy:
    model: Path
    seeds: Path

    def overrides(self, batch=4, rollouts=4):
        """Sizes for a quick run of verl. Add the files, the number of steps and a preset."""
        return [
            f"actor_rollout_ref.model.path='{self.model}'",
            f"critic.model.path='{self.model}'",
            "algorithm.adv_estimator=grpo",
            f"data.train_batch_size={batch}",
            "data.max_prompt_length=512",
            "data.max_response_length=4",
            f"actor_rollout_ref.actor.ppo_mini_batch_size={batch}",
            "actor_rollout_ref.actor.optim.lr=1e-4",
            f"actor_rollout_ref.rollout.n={rollouts}",
            "actor_rollout_ref.rollout.calculate_log_probs=true",
            "trainer.val_before_train=false",
        ]


def make_tiny_policy(folder, says=EVEN, seeds=48, answers=ANSWERS):
    """Write `folder/model` and `folder/seeds.jsonl`. `says` gives the share of each boxed number or whole response."""
    folder = Path(folder)
    return TinyPolicy(write_model(folder / "model", says), write_seeds(folder / "seeds.jsonl", seeds, answers))
