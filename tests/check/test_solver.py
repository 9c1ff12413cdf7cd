"""A solver that reads only the prompt reaches the label."""

import random
import re
from collections import Counter
from itertools import product

import pytest

from prompt_solver import as_number, draw_chain, evaluate_phrase, links_in, solve, synthetic_seeds
from verl_compose.check.soundness import verify_row
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import record_of
from verl_composition.chains.rows import to_row
from verl_composition.chains.wording import BUILT_IN, load_wording

DEPTHS = (2, 3, 4, 5, 8, 12, 13, 16, 24)
KINDS = {"offset", "multiple", "quotient", "remainder", "sum", "product"}


@pytest.fixture(scope="module")
def seeds():
    return synthetic_seeds(300, money=True)


@pytest.mark.parametrize(
    "shape, relations, question, wording",
    list(product(("line", "tree"), ("offset", "mixed"), ("tail", "bound", "all"), BUILT_IN)),
)
def test_solver_reaches_every_answer_and_check_agrees(seeds, shape, relations, question, wording):
    composer = Composer(answer=question, shape=shape, relations=relations, wording=load_wording(wording))
    rng, kinds, most_sites = random.Random(0), set(), 0
    repeats = 6 if (shape, relations) == ("tree", "mixed") else 2  # only one link in a hundred is a product
    for pool, depth, _ in product((seeds, [seed for seed in seeds if not seed.money]), DEPTHS, range(repeats)):
        chain = draw_chain(composer, pool, depth, rng)
        answers, final, lines = solve(chain.messages[-1]["content"])
        assert answers == [as_number(seed.answer) for seed in chain.seeds]
        assert final == as_number(chain.answer)
        assert lines == (list(range(1, depth + 1)) if question == "all" else [])
        row = to_row(chain, "math", 0)
        assert verify_row(row, record_of(row["extra_info"]), None) == []
        kinds.update(link.relation.kind for link in chain.links)
        most_sites = max(most_sites, *Counter(link.place for link in chain.links).values())
    wanted = KINDS if relations == "mixed" else {"offset", "sum"}
    assert kinds == (wanted if shape == "tree" else wanted - {"sum", "product"})
    assert most_sites == (2 if shape == "tree" else 1)


def test_wrong_variable_almost_never_gives_the_right_site(seeds):
    composer, rng = Composer(shape="tree", relations="mixed"), random.Random(1)
    tried, lucky = Counter(), Counter()
    for _ in range(25):
        chain = draw_chain(composer, seeds, 12, rng)
        phrases = dict(links_in(chain.messages[-1]["content"]))
        for link in chain.links:
            values = {one.symbol: one.head.value for one in link.variables}
            assert evaluate_phrase(phrases[link.symbol], values) == link.site.value
            for symbol, right in values.items():
                slips = {right + step for step in (-100, -10, -2, -1, 1, 2, 10, 100, 1000)}
                slips |= {-right, 0, 2 * right, right // 2, 10 * right, *rng.sample(range(1000), 8)}
                for wrong in slips - {right}:
                    tried[link.relation.kind] += 1
                    lucky[link.relation.kind] += (
                        evaluate_phrase(phrases[link.symbol], values | {symbol: wrong}) == link.site.value
                    )
    assert set(tried) == KINDS
    assert set(+lucky) <= {"remainder"} and lucky["remainder"] < 0.01 * tried["remainder"]


@pytest.mark.parametrize("shape", ["line", "tree"])
def test_every_earlier_problem_changes_the_final_answer(seeds, shape):
    composer, rng = Composer(shape=shape, relations="mixed"), random.Random(2)
    sums = [seed for seed in seeds if seed.problem.startswith("仓库")]
    for _ in range(10):
        prompt = draw_chain(composer, sums, 6, rng).messages[-1]["content"]
        for number in re.finditer(r"\d+(?= 袋)", prompt):
            changed = f"{prompt[: number.start()]}{int(number[0]) + 1}{prompt[number.end() :]}"
            assert solve(changed)[1] != solve(prompt)[1]
