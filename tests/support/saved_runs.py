"""A run's folder, with the checkpoint of a real Curriculum whose policy disputes some labels."""

import pickle
import zipfile

from verl_composition import Bank, Curriculum


def save_checkpoint(folder, step, loader_state):
    """As `torch.save` lays it out. tests/trainer and tests/release read files that torch wrote."""
    file = folder / f"global_step_{step}" / "data.pt"
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data/data.pkl", pickle.dumps(loader_state, protocol=2))
    return file


def save_run(folder, seeds, rivals, steps=6, files=1):
    """Rollouts answer `rivals[id]` to those seeds, and mostly solve the others. Returns the Curriculum."""
    banks = [folder / f"bank{number or ''}.parquet" for number in range(files)]
    for number, bank in enumerate(banks):
        Bank(seeds[number::files]).write(bank)
    curriculum = Curriculum(Bank.read(*banks), {"mode": "static", "suspects": "keep", "max_depth": 1})
    for _ in range(steps):
        for chain in [curriculum.draw() for _ in seeds]:
            rival = rivals.get(chain.tail.id)
            right, answers = (0, {rival: 7}) if rival else (6, {})
            curriculum.observe(chain.key, right, 8, parts=[{"tried": 8, "right": right, "answers": answers}])
        curriculum.end_step()
    ours = {"version": 1, "kind": "bank", "prompts": curriculum.state_dict(), "banks": list(map(str, banks))}
    save_checkpoint(folder / "checkpoints", steps, {"dataset_state": {"verl_composition": ours}})
    return curriculum
