"""What the group log shows of each seed, for a run whose checkpoints hold no curriculum."""

from collections.abc import Mapping
from typing import Any

from verl_composition.analysis.bank import Bank
from verl_composition.chains.types import Seed
from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.curriculum.key import ChainKey
from verl_composition.curriculum.outcome import GroupOutcome, PartCounts
from verl_composition.curriculum.state import State
from verl_composition.sampling.run_folder import RunFolder
from verl_composition.sampling.seed_files import Entry, seed_ids

_COUNTS = ("correct", "total", "cut_off", "timeouts")


def replay_log(folder: RunFolder, bank: Bank, entries: dict[str, Entry]) -> tuple[State, int] | None:
    """The state of a Curriculum that has observed every logged group, and the last step. None if there is no group.

    Adds the text of rows that we did not write to `entries`.
    """
    seeds, last = {}, 0
    for last, groups in folder.groups(("seed_ids", "prompt", "label")):  # noqa: B007
        for group in groups:
            for id_ in seed_ids(group):
                if not group["seed_ids"]:
                    entries.setdefault(id_, {}).update(problem=group["prompt"], answer=group["label"])
                if id_ not in seeds:
                    seeds[id_] = bank[id_] if id_ in bank else _bare_seed(id_, entries.get(id_, {}))
    if not seeds:
        return None
    curriculum = Curriculum(Bank(seeds.values()), {"mode": "static", "suspects": "keep", "max_depth": 1})
    for _, groups in folder.groups(("seed_ids", "prompt", "label", "fresh", "parts", "wrong_answers", *_COUNTS)):
        for group in groups:
            if group["total"] and (ids := seed_ids(group)):
                outcome = GroupOutcome(**{name: group[name] for name in _COUNTS}, parts=_parts(group, len(ids)))
                curriculum.observe(ChainKey(ids).dump(), outcome)
    return curriculum.state_dict(), last


def _bare_seed(id_: str, entry: Entry) -> Seed:
    return Seed(id_, entry.get("problem") or "", entry.get("answer") or "", "math", "", (), money=False)


def _parts(group: Mapping[str, Any], depth: int) -> list[PartCounts] | None:
    parts = group["parts"]
    if not parts and depth == 1:
        tried = group["total"] - group["cut_off"] - group["timeouts"]
        parts = [{"tried": tried, "right": group["correct"], "answers": group["wrong_answers"]}]
    if len(parts or ()) != depth:
        return None
    # A problem with a fresh number has a label of its own, so its wrong answers are no evidence against its seed's.
    return [
        {**part, "answers": {} if is_fresh else {one["answer"]: one["count"] for one in part["answers"]}}
        for part, is_fresh in zip(parts, group.get("fresh") or [False] * depth, strict=False)
    ]
