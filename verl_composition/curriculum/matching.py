"""Fits a saved state to the bank of a resumed run, which may have lost seeds, gained some, or had labels mended.

What is known about a seed stands in several tables of the state, each keyed by the seed's id. The entries of seeds
that the bank lacks move to the state's `absent` section, and come back if a later bank has those seeds again.
"""

import zlib
from collections.abc import Collection
from typing import NamedTuple

from verl_composition.answers.identity import vote_key
from verl_composition.chains.types import Seed
from verl_composition.curriculum.answer_history import AnswerHistory
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.state import State

_LABELS, _ANSWERS, _SUSPECTS = "labels", "ledger.accounts", "ledger.suspects"
_TABLES = (
    _LABELS,
    _ANSWERS,
    _SUSPECTS,
    "ledger.variants",
    "adaptive.beliefs.seeds",
    "adaptive.exposure.free_at",
    "adaptive.exposure.credit",
    "adaptive.lengths.seeds",
    "adaptive.long_seeds.seeds",
)
Tables = dict[str, State]


class SeedMatch(NamedTuple):
    """How many of the seeds that a saved state knows are in the bank, and how many other seeds the bank has."""

    matched: int
    relabelled: int
    absent: int
    new: int

    def __str__(self) -> str:
        saved = self.matched + self.relabelled + self.absent
        sentences = (
            f"Of the {saved:,} seeds that it knew, {self.matched:,} matched the bank.",
            self.relabelled and f"Seeds that start afresh because their label has changed: {self.relabelled:,}.",
            self.absent and f"Seeds that the bank lacks, whose state is kept in case they return: {self.absent:,}.",
            self.new and f"Seeds of the bank that it had not seen: {self.new:,}.",
        )
        return " ".join(map(str, filter(None, sentences)))


def fitted_to_bank(state: State, pools: SeedPools) -> tuple[State, Tables, SeedMatch]:
    """The state to load, the entries of the absent seeds, and the counts. `state` itself is not changed."""
    tables = {path: state.get("absent", {}).get(path, {}) | _table(state, path) for path in _TABLES}
    known = set().union(*tables.values())
    absent = known - pools.index_of.keys()
    relabelled = {id_ for id_ in known - absent if _is_relabelled(pools.seeds[pools.index_of[id_]], tables)}
    matched = known - absent - relabelled
    for path, table in tables.items():
        state = _with_table(state, path, _only(table, matched))
    if relabelled and state.get("adaptive"):
        # Groups that have not been learnt from yet were graded against the old label.
        groups = state["adaptive"]["evidence"]
        groups = [[["" if id_ in relabelled else id_ for id_ in ids], *counts] for ids, *counts in groups]
        state["adaptive"]["evidence"] = groups
    kept = {path: entries for path, table in tables.items() if (entries := _only(table, absent))}
    new = len(pools.seeds) - len(matched) - len(relabelled)
    return state, kept, SeedMatch(len(matched), len(relabelled), len(absent), new)


def label_checksums(state: State, pools: SeedPools) -> dict[str, int]:
    """A checksum of the label of each seed that `state` knows. An id depends on the problem's text alone."""
    known = (id_ for path in _TABLES for id_ in _table(state, path))
    return {id_: _checksum(pools.seeds[pools.index_of[id_]]) for id_ in sorted(set(known))}


def _is_relabelled(seed: Seed, tables: Tables) -> bool:
    if seed.id in tables[_LABELS]:
        return bool(tables[_LABELS][seed.id] != _checksum(seed))
    # States before version 4 record only the labels of suspects. Another seed's label must have changed
    # if the rollouts that gave today's label were marked wrong.
    if seed.id in tables[_SUSPECTS]:
        return bool(tables[_SUSPECTS][seed.id]["answer"] != seed.answer)
    history = AnswerHistory.load(tables[_ANSWERS][seed.id]) if seed.id in tables[_ANSWERS] else AnswerHistory()
    rivals = [answer for answer, (votes, _) in history.wrong_answers.items() if votes > history.right]
    return bool(rivals) and vote_key(seed.answer) in rivals


def _checksum(seed: Seed) -> int:
    return zlib.crc32(seed.answer.encode(errors="replace"))


def _only(table: State, ids: Collection[str]) -> State:
    return {id_: entry for id_, entry in table.items() if id_ in ids}


def _table(state: State, path: str) -> State:
    for key in path.split("."):
        state = state.get(key) or {}
    return state


def _with_table(state: State, path: str, table: State) -> State:
    """A copy of `state` with the table at `path`, unless the section that would hold it is missing."""
    key, _, rest = path.partition(".")
    if rest and not state.get(key):
        return state
    return state | {key: _with_table(state[key], rest, table) if rest else table}
