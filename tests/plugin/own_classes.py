"""A user's own classes, which verl loads from this file's path."""

import torch

from verl_composition.plugin import CompositionDataset, CompositionSampler


class Bare(torch.utils.data.Dataset):
    """Not derived from verl's class, without `extra_info`, and with a state of its own."""

    def __init__(self, **arguments):
        pass

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return {"raw_prompt": [{"role": "user", "content": f"own {index}"}], "dummy_tensor": torch.zeros(1)}

    def state_dict(self):
        return {"theirs": 1}

    def load_state_dict(self, state):
        pass


class Derived(CompositionDataset):
    def __getitem__(self, index):
        row = super().__getitem__(index)
        row["raw_prompt"] = [{"role": "system", "content": "Be brief."}, *row["raw_prompt"]]
        return row


class DerivedSampler(CompositionSampler):
    pass


class OtherSampler:
    pass
