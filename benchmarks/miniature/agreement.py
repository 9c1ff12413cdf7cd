"""Do the short loop and verl agree? Both make the first updates of `plain` and `adaptive`, and are measured alike."""

from dataclasses import replace
from functools import partial
from statistics import fmean

from benchmarks.miniature.protocol import ACCURACY_MARGIN, ARMS, SHARE_MARGIN, VERL_UPDATES
from benchmarks.miniature.runs import Experiment
from benchmarks.miniature.summary import Result, markdown, spread
from demo.banks import bank_path
from demo.in_verl import logged_steps, running_verl, trained_model, verl_arguments
from demo.policy import Policy

# The title, the scale at which it is shown, and how far verl may lie outside the range of the loop's runs.
_MEASURES = {
    "mixed": ("mixed %", 100, SHARE_MARGIN),
    "pass_rate": ("training pass rate %", 100, SHARE_MARGIN),
    "mean_depth": ("mean depth", 1, 0.2),
    "depth_1": ("held-out plain %", 100, ACCURACY_MARGIN),
    "chains": ("held-out chains %", 100, ACCURACY_MARGIN),
}


def agreement_table(experiment: Experiment, rng_seeds: tuple[int, ...]) -> str:
    rows = []
    for arm in ("plain", "adaptive"):
        loops = [experiment.stored(f"early-{arm}-{s}", partial(_in_loop, experiment, arm, s)) for s in rng_seeds]
        verl = experiment.stored(f"verl-{arm}-{rng_seeds[0]}", partial(_in_verl, experiment, arm, rng_seeds[0]))
        for name, (title, scale, margin) in _MEASURES.items():
            values = [loop[name] for loop in loops]
            agrees = min(values) - margin <= verl[name] <= max(values) + margin
            shown = [spread(figures, scale, 1 if scale > 1 else 2) for figures in (values, [verl[name]])]
            rows.append([arm, title, *shown, "yes" if agrees else "**no**"])
    return markdown(["arm", "measure", "short loop", "verl", "agree"], rows)


def _in_loop(experiment: Experiment, arm: str, rng_seed: int) -> Result:
    trainer = experiment.trainer(arm, rng_seed)
    steps = [trainer.step() for _ in range(VERL_UPDATES)]
    return {**_means(steps, ""), **experiment.measure(trainer.policy)}


def _in_verl(experiment: Experiment, arm: str, rng_seed: int) -> Result:
    folder, budget = experiment.folder / f"verl-{arm}", replace(experiment.budget, updates=VERL_UPDATES)
    bank, settings = bank_path(experiment.folder, "train"), {**ARMS[arm], "seed": rng_seed}
    with running_verl(verl_arguments(experiment.checkpoint, bank, settings, budget, folder), folder) as trainer:
        trainer.wait()
    policy = Policy.load(trained_model(folder, budget))
    return {**_means(logged_steps(folder), "composition/"), **experiment.measure(policy)}


def _means(steps: list[dict[str, float]], prefix: str) -> Result:
    return {name: fmean(step[prefix + name] for step in steps) for name in ("mixed", "pass_rate", "mean_depth")}
