"""How `build` and training retry: a Chain that is easier to shortcut is accepted only after others have failed."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from verl_composition.chains.composer import Composer, Rejection, SpareSeed
from verl_composition.chains.types import Chain, Seed

# How often the last remaining Seeds are tried again. Another random Site may keep the label from being intermediate.
_SITE_TRIES = 8


def draw_with_retries(
    composer: Composer,
    seed_lists: Iterator[Sequence[Seed]],
    rng: random.Random,
    rejections: Counter[str],
    strict_tries: int,
    lenient_tries: int,
    *,
    distinct: bool = False,
    spare: SpareSeed | None = None,
) -> Iterator[tuple[Chain, bool]]:
    """Yield Chains made from `seed_lists`, each with whether it needed leniency. Those that did not come first.

    If the lists are `distinct`, none will be drawn again, so each is tried both strictly and leniently.
    """
    compose, passed_over = composer.compose, []
    for seeds in islice(seed_lists, strict_tries):
        if isinstance(chain := compose(seeds, rng, spare=spare), Chain):
            yield chain, False
        else:
            rejections[chain._value_] += 1  # `value` is a slow property
            passed_over.append((seeds, chain))
    more: Iterable[Sequence[Seed]] = islice(seed_lists, lenient_tries)
    if distinct:
        more = list(more)
        for seeds, rejection in passed_over:
            retries = (compose(seeds, rng, lenient=True, spare=spare) for _ in range(1 if more else _SITE_TRIES))
            if retried := next((one for one in retries if isinstance(one, Chain)), None):
                rejections[rejection.value] -= 1
                yield retried, rejection is not Rejection.LABEL_IS_INTERMEDIATE
    for seeds in more:
        if distinct and isinstance(chain := compose(seeds, rng, spare=spare), Chain):
            yield chain, False
        elif isinstance(chain := compose(seeds, rng, lenient=True, spare=spare), Chain):
            yield chain, True
        else:
            rejections[chain.value] += 1
