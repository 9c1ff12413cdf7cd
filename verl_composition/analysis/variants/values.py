"""Proposes new values for a site: near the original, as round as it is, and plausible for its unit."""

import random
import re
from collections.abc import Iterator
from itertools import product

from verl_composition.chains.types import Seed, Site

SMALLEST_VALUE = 3  # A smaller number is anyone's first guess, and 1 would need a singular noun.
_MAX_CANDIDATES = 24  # Of each degree of roundness.
# For a unit that follows the number, the limits that its value may not cross.
_LIMITS = {
    "%": (99,),
    "percent": (99,),
    "cent": (99,),
    "second": (59,),
    "minute": (59,),
    "hour": (12, 24),
    "day": (7, 31),
    "week": (52,),
    "month": (12,),
    "inch": (11,),
    "degree": (89, 179),
}
_UNIT = re.compile(rf"[\s-]?({'|'.join(_LIMITS)})")
_ARTICLE = re.compile(r"\ban?\s\Z", re.IGNORECASE)


def new_values(seed: Seed, site: Site) -> Iterator[int]:
    """Values between half and twice the original, near and round ones first. The order depends only on the seed."""
    old, span = site.value, site.spans[0]
    unit = _UNIT.match(seed.problem, span.end)
    limits = [limit for limit in (_LIMITS[unit[1]] if unit else ()) if old <= limit]
    after_article = _ARTICLE.search(seed.problem, max(0, span.start - 4), span.start) is not None
    seen, rng = {old, *seed.numbers}, random.Random(f"{seed.id}:{span.start}")
    for (below, above), stride in product(((old // 3, old // 2), (old // 2, old)), _strides(old)):
        lowest, highest = max(SMALLEST_VALUE, old - max(below, 3)), min([old + max(above, 4), *limits])
        multiples = range(-(-lowest // stride) * stride, highest + 1, stride)
        few = len(multiples) <= _MAX_CANDIDATES
        for value in sorted(multiples, key=lambda _: rng.random()) if few else rng.sample(multiples, _MAX_CANDIDATES):
            if value not in seen and not (after_article and _takes_an(value) != _takes_an(old)):
                seen.add(value)
                yield value


def _strides(value: int) -> list[int]:
    """The distances between candidates. The last ones keep most of the factors of `value`, for steps that divide."""
    power = 10 ** (len(digits := str(value)) - len(digits.rstrip("0")))
    by_roundness = [stride for stride in (power, power // 2, power // 10) if stride]
    if value % 10 == 5 and value > 10:
        by_roundness.insert(0, 5)
    return [*by_roundness, *(value // parts for parts in range(2, 8) if value % parts == 0 and value > 20)]


def _takes_an(value: int) -> bool:
    leading = f"{value:,}".partition(",")[0]
    return leading[0] == "8" or leading in ("11", "18")
