"""The one rule for trying again, in `build` and in training: a shortcut is let through only when others have failed."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from verl_composition.chains.composer import Composer, Rejection, SpareSeed
from verl_composition.chains.nouns import Chain, Seed

# Whether the label equals an intermediate value can depend on the Site that was drawn.
_SITE_TRIES = 8


def joined(
    composer: Composer,
    lineups: Iterator[Sequence[Seed]],
    rng: random.Random,
    rejections: Counter[str],
    strict_tries: int,
    lenient_tries: int,
    *,
    distinct: bool = False,
    spare: SpareSeed | None = None,
) -> Iterator[tuple[Chain, bool]]:
    """The Chains of so many `lineups`, and whether each needed leniency. Those that did not come first.

    Line-ups that are `distinct` will not come again, so each is tried both ways before it is given up.
    """
    compose, passed_over = partial(composer.compose, rng=rng, spare=spare), []
    for seeds in islice(lineups, strict_tries):
        if isinstance(chain := compose(seeds), Chain):
            yield chain, False
        else:
            rejections[chain.value] += 1
            passed_over.append((seeds, chain))
    more: Iterable[Sequence[Seed]] = islice(lineups, lenient_tries)
    if distinct:
        more = list(more)
        for seeds, rejection in passed_over:
            retries = (compose(seeds, lenient=True) for _ in range(1 if more else _SITE_TRIES))
            if retried := next((one for one in retries if isinstance(one, Chain)), None):
                rejections[rejection.value] -= 1
                yield retried, rejection is not Rejection.LABEL_IS_INTERMEDIATE
    for seeds in more:
        if distinct and isinstance(chain := compose(seeds), Chain):
            yield chain, False
        elif isinstance(chain := compose(seeds, lenient=True), Chain):
            yield chain, True
        else:
            rejections[chain.value] += 1
