"""Dynamic sampling in a trainer that is not verl."""

import subprocess
import sys

from instant_queue import InstantQueue
from verl_composition.sampling.filter import GroupRules, Rollout
from verl_composition.sampling.prompts import Prompts
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.sync_step import SyncStep


class AlternatingQueue(InstantQueue):
    """Every other group is all right."""

    def submit(self, count):
        for number in range(self.outputs, self.outputs + count):
            self.groups[str(number)] = [Rollout({}, {}, reward, 3, 5, 3) for reward in (1, number % 2)]
        self.outputs += count


def test_a_step_fills_its_batch_from_any_queue():
    queue = AlternatingQueue()
    queue.submit(4)
    step = SyncStep(1, 4, Prompts(), queue, StepSettings(), GroupRules(n=2, response_length=8))
    step.gather(4, queue.submit)
    chosen, metrics = step.take(4), step.finish()
    assert chosen == list(queue.groups) == ["0", "2", "4", "6"]
    assert metrics["prompts"] == metrics["groups"] == queue.outputs


def test_it_loads_no_trainer():
    barred = {"verl", "ray", "torch", "hydra", "omegaconf", "verl_composition.plugin"}
    code = f"import sys, verl_composition.sampling.sync_step; print(*{barred} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
