"""The laps of uniform draws: one Rotation of tails for each depth and source."""

from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.rotation import Rotation


class Laps:
    def __init__(self, roles: Roles, rng_seed: int) -> None:
        self._roles, self._rng_seed = roles, rng_seed
        self._rotations: dict[str, Rotation] = {}
        self._loaded: dict[str, int] = {}

    def of(self, depth: int, source: str | None) -> Rotation:
        """Over the tails of `source`, or of all sources. It may be empty."""
        name = str(depth) if source is None else f"{depth} {source}"
        if name not in self._rotations:
            self._rotations[name] = Rotation(self._roles.tails_at(depth, source), (self._rng_seed, depth))
            self._rotations[name].turn = self._loaded.get(name, 0)
        return self._rotations[name]

    def state_dict(self) -> dict[str, int]:
        return self._loaded | {name: tails.turn for name, tails in self._rotations.items()}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Load into a new object."""
        self._loaded = {name: int(turn) for name, turn in state.items()}
