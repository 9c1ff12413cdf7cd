"""Small rows from the real renderer, for the tests of scoring."""

import json
from dataclasses import replace

from verl_composition.chains.relations import Offset
from verl_composition.chains.render import PromptStyle, render
from verl_composition.chains.rows import to_row
from verl_composition.chains.types import Head, Link, RowFormat, Seed, Site, Span, Variable
from verl_composition.chains.wording import ENGLISH
from verl_composition.reward.context import with_context

HASHES = ' Let\'s think step by step and output the final answer after "####".'
DAPO = " The last line of your response should be of the form Answer: $Answer (without quotes)."
BOX = " Put your final answer within \\boxed{}."


def own_format(source, ending, gold="196"):
    columns = {"data_source": source, "reward_model": {"ground_truth": gold}, "extra_info": {"level": 3}}
    return RowFormat("", ending, (), json.dumps(columns))


def chain_row(question="all", own=None, style=PromptStyle(), wording=ENGLISH, credit=0.0, linked=(1, 2)):  # noqa: B008
    """Three problems, with the answers 3/4, 9 and 196. X = 7, Y = 5, Z = 9 and W = 14."""
    seeds = [
        Seed.create("Halve 1.5.", "\\frac{3}{4}"),
        Seed.create("Add 4 to 5.", "9"),
        Seed.create("Square 14.", "196"),
    ]
    seeds[-1] = replace(seeds[-1], format=own)
    x = Variable("X", 0, Head(7, "the sum of the numerator and the denominator of {answer}"))
    z = Variable("Z", 1, Head(9))
    links = {
        1: Link((x,), Offset(-2), 1, Site(5, (Span(9, 10),)), "Y"),
        2: Link((z,), Offset(5), 2, Site(14, (Span(7, 9),)), "W"),
    }
    chain = render(seeds, [x, z], [links[place] for place in linked], question, style, wording, credit)
    return to_row(chain, style.data_source, 0)


def plain_row(source, ending, gold="196"):
    return own_format(source, ending, gold).row() | {"prompt": [{"role": "user", "content": f"Square 14.{ending}"}]}


def arguments(row, response, **context):
    """What verl passes to a reward function, once our dataset class has served the row."""
    return {
        "data_source": row["data_source"],
        "solution_str": response,
        "ground_truth": row["reward_model"]["ground_truth"],
        "extra_info": with_context(row["extra_info"], row["prompt"], **context),
    }
