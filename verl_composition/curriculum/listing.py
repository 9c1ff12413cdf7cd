"""Lists what a saved state knows about each seed. It needs neither the run's settings nor its bank."""

from collections.abc import Iterable
from typing import Any

from verl_composition.chains.types import Seed
from verl_composition.curriculum.answer_history import AnswerHistory
from verl_composition.curriculum.policies.adaptive.posterior import stored_rate
from verl_composition.curriculum.state import State, reading
from verl_composition.formats import Format

SeedRow = dict[str, Any]
COLUMNS = ("id", "groups", "rollouts", "pass_rate", "suspect", "suggested_answer", "agreement", "answer", "problem")
"""The keys of a SeedRow. docs/formats.md describes them."""


def list_seeds(state: State, seeds: Iterable[Seed] = ()) -> list[SeedRow]:
    """A row for each of `seeds` and for each seed that `state` knows: suspects first, and then the least solved."""
    texts = {seed.id: {"problem": seed.problem, "answer": seed.answer} for seed in seeds}
    with reading(state, Format.CURRICULUM, "the curriculum"):
        ledger = state.get("ledger") or {"accounts": {}, "suspects": {}}
        Format.SEED_LEDGER.require_readable(ledger.get("version", 1), "The saved state of the seeds")
        beliefs = state["adaptive"]["beliefs"]["seeds"] if state.get("adaptive") else {}
        rows = []
        for id_ in sorted({*texts, *ledger["accounts"], *beliefs}):
            history = AnswerHistory.load(ledger["accounts"][id_]) if id_ in ledger["accounts"] else AnswerHistory()
            variants = ledger.get("variants", {}).get(id_, {}).values()
            counted = [history, *(AnswerHistory.load(one["account"]) for one in variants if not one["suspect"])]
            tried = sum(one.tried for one in counted)
            groups, rate = history.groups, sum(one.right for one in counted) / tried if tried else None
            if id_ in beliefs:
                levels, _, _, mixed_groups = beliefs[id_]
                # A state of version 1 has no answer histories, and counts only some of the mixed groups.
                groups, rate = max(groups, mixed_groups, 1), stored_rate(levels)
            suspect = ledger["suspects"].get(id_)
            answer, votes, _ = history.commonest_wrong()
            text = suspect or texts.get(id_, {})
            rows.append(
                {
                    "id": id_,
                    "groups": groups,
                    "rollouts": round(tried),
                    "pass_rate": None if rate is None else round(rate, 4),
                    "suspect": bool(suspect),
                    "suggested_answer": answer if suspect else None,
                    "agreement": round(votes / max(history.tried, 1), 4) if suspect else None,
                    "answer": text.get("answer"),
                    "problem": text.get("problem"),
                }
            )
    return sorted(
        rows, key=lambda row: (not row["suspect"], -(row["agreement"] or 0), row["pass_rate"] is None, row["pass_rate"])
    )
