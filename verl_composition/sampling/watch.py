"""What the filter remembers from one group to the next, and the warnings that follow from it."""

from collections.abc import Callable, Collection, Sequence

from verl_composition.chains.record import ChainRecord
from verl_composition.reward.grade import Grade
from verl_composition.reward.scale import BINARY, Scale

# The policy's style is judged on this many responses at a time, and is unreadable if under this share can be read.
_RESPONSES_JUDGED, _FEW_READABLE = 32, 0.1

LISTING_REMEDY = (
    "Set composition.answer=tail (for finished files, build them with --answer tail), or use a prompt or a model that "
    "ends with a line such as `Problem 1: \\boxed{41}` for each problem."
)


class SourceScales(dict[str, Scale]):
    """The scale of each source's scorer. It is not saved, because a resumed run tries its scorers again."""

    def __init__(self, untried: Callable[[str], Scale] = lambda source: BINARY) -> None:
        """`untried` gives the scale of a source that no trial has reported, as with a user's own dataset class."""
        self._untried = untried

    def __missing__(self, source: str) -> Scale:
        return self._untried(source)

    def observe(self, source: str, values: Collection[float]) -> str:
        """Fit the source's scale to a group's values. Returns a warning if the user does not know of the result."""
        was_announced, before = source in self, self[source]
        self[source] = after = before.seeing(max(values))
        if after.is_known or (was_announced and not before.is_known):
            return ""
        cause = f" scored {max(values):g}, more than a right answer was expected to" if before.is_known else ""
        return f"the source {source}{cause or ' was not tried'}. What counts as correct is {after}."


class ListingWatch:
    """Notices a policy that does not write the earlier answers of a chain in any form that we can read."""

    def __init__(self) -> None:
        self._responses = self._readable = 0
        self._has_warned = False

    def observe(self, listed: Sequence[bool]) -> str:
        """Count the result of `listed_answers`. Returns a warning, at most once."""
        self._responses += len(listed)
        self._readable += sum(listed)
        if self._has_warned or self._responses < _RESPONSES_JUDGED:
            return ""
        responses, readable = self._responses, self._readable
        self._responses = self._readable = 0
        self._has_warned = readable < _FEW_READABLE * responses
        message = (
            f"only {readable} of {responses} responses to chains stated every earlier answer in a form that we can "
            f"read. The others are wrong under answer=all, whatever their final answer. {LISTING_REMEDY}"
        )
        return message if self._has_warned else ""


def listed_answers(grades: Sequence[Grade], record: ChainRecord | None) -> list[bool]:
    """For each finished response to a chain that asks for every answer, whether all earlier answers could be read."""
    if not record or record.label != "all" or record.depth < 2:
        return []
    finished = (one for one in grades if len(one.parts) == record.depth and not (one.cut_off or one.timed_out))
    return [all(part.right is not None for part in one.parts[:-1]) for one in finished]
