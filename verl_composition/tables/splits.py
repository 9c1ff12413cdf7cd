"""Chooses which of a folder's files, or of a workbook's sheets, to read, so that a test set stays out of training."""

import re
from collections.abc import Sequence

from verl_composition.progress import data_log

_TRAINING = {"train", "training", "trainset", "trainval"}
_HELD_OUT = {
    *("test", "tests", "testing", "testset", "testmini", "validation", "valid", "val", "valset", "dev", "devset"),
    *("eval", "evals", "evaluation", "evalset", "holdout", "heldout"),
}
_NOT_THE_TEST = {"train", "validation", "valid", "val", "dev"}
_WORD = re.compile(r"[Hh][eo]ld[-_ ]?[Oo]ut|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAMES_SHOWN = 5  # in the warning


def in_split(source: str, names: Sequence[str], split: str) -> list[str]:
    """Drop the `names` that belong to another split, with a warning. If that would leave none, keep them all."""
    splits = {name: _named_splits(name) for name in names}
    if split == "train":
        others = [name for name, found in splits.items() if found and not found & _TRAINING]
    else:  # an evaluation set with no part named `test` is taken whole, so that --exclude misses nothing
        has_split = any(split in found for found in splits.values())
        others = [name for name, found in splits.items() if has_split and split not in found and found & _NOT_THE_TEST]
    if not 0 < len(others) < len(names):
        return list(names)
    more = f" and {len(others) - _NAMES_SHOWN:,} more" if len(others) > _NAMES_SHOWN else ""
    data_log.warning(
        f"{source}: left out {', '.join(others[:_NAMES_SHOWN])}{more}, named as another split than `{split}`. "
        "To read one, give it as a file of its own."
    )
    left_out = set(others)
    return [name for name in names if name not in left_out]


def _named_splits(name: str) -> set[str]:
    """The splits that the innermost part of a path names, so `train_test_split/test.jsonl` is a test set."""
    for part in reversed(name.split("/")):
        words = {re.sub(r"[-_ ]", "", word).lower() for word in _WORD.findall(part)}
        if found := words & (_TRAINING | _HELD_OUT):
            return found
    return set()
