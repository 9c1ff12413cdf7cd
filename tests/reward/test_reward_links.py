"""Link accuracy, on rows from the real renderer."""

import json

import pytest

from verl_composition.chains.record import record_of
from verl_composition.chains.relations import Offset
from verl_composition.chains.render import PromptStyle, render
from verl_composition.chains.types import Head, Link, Seed, Site, Span, Variable
from verl_composition.reward import compute_score
from verl_composition.reward.links import stated_values


def check_links(response, extra_info):
    return stated_values(response, record_of(extra_info))[0]


def chain(x="X", y="Y"):
    seeds, variable = [Seed.create("What is 4 + 5?", "9"), Seed.create("Square 14.", "196")], Variable(x, 0, Head(9))
    link = Link((variable,), Offset(5), 1, Site(14, (Span(7, 9),)), y)
    return render(seeds, [variable], [link], "tail", PromptStyle())


INFO = {"chain": chain().record}


@pytest.mark.parametrize(
    "response",
    [
        "X = 9, Y = 14",
        "X=9\nY=14",
        "So $X = 9$ and $Y = X + 5 = 14$.",
        "$X=9$ $Y=14$",
        r"Thus \( X = 9 \). Then \[ Y = 9 + 5 = 14 \]",
        "$X$ is $9$, so $Y$ is 14.",
        "**X = 9**\n\n**Y** = **14**",
        "- X: 9\n- Y: 14",
        "* X = 9\n* Y = 14",
        r"$X = \boxed{9}$ and $\boxed{Y = 14}$",
        r"\mathbf{X} = \frac{18}{2} \implies Y = 14",
        "\\begin{align*} X &= 4 + 5 \\\\\n &= 9 \\\\ Y &= X + 5 \\\\ &= 14 \\end{align*}",
        "Y = X + 5\n  = 14, as X equals 9",
        "Let X be 9. The value of Y is therefore 14.",
        "X is equal to 9 apples, so Y must be 14 pears.",
        "X is the answer to Problem 1, which is 9. Y is 5 more than X, so Y = 9 + 5.",
        "The answer to Problem 1 is 9. Hence Y = 14.",
        "X (the first answer) is 9 (so Y = 14).",
        r"X = 9 \quad Y = 14 \text{ cm}",
        "X = 8, Y = 13. Wait, that is off. X = 9, Y = 14.",
        "<think>X = 9, Y = 14</think> done",
        "X = 9, Y = 14. Check: Y - X = 5, X + Y = 23, 2X = 18, Y^2 = 196, \\sqrt{X} = 3, f(Y) = 0, x = 1.",
        "X = 9, Y = 14. The square of Y is 196, the sum of X and Y is 23, and if X = 3 it would fail. MAX = 4.",
        "X = 9, Y = 14. Recall that $Y$ is $5$ more than $X$, Y = X + 5 and Y = 5 + X.",
        "X = 4 cows + 5 sheep = 9 animals. Y = 28 km / 2 hours = 14 km/h.",
        r"$$X = \frac{18 \text{ km}}{2 \text{ h}} = 9 \text{ km/h}$$ $$Y = 9 \text{ cows} + 5 \text{ sheep} = 14$$",
        "X = 9, Y = 14. How we found X:\n1. Add.\nSubstitute the value of \\( Y \\):\n\\[ 14^2 = 196 \\]",
        "X = 9, Y = 14. Substituting Y: 14^2 = 196.",
        "Value of X: 9\nThe value of Y is:\n\\[ 9 + 5 = 14 \\]",
        r"X = 9, Y = 14. So 3 X = 27 and \frac{1}{2}Y = 7.",
        r"X = 9, Y = 14. Y is 5 above X, X is 5 units lower than Y, and $Y = 5 \text{ more than } X$.",
        "X = 9 Y = 14. Indeed X = 9! And Y = 14!",
        "所以 $X = 9$，$Y = 14$。",
    ],
)
def test_styles_that_state_both_values(response):
    assert check_links(response, INFO) == (2, 2, 0)


@pytest.mark.parametrize(
    "response, right, wrong",
    [
        ("X = 8, Y = 13", 0, 2),
        ("X = 9, Y = X - 5 = 4", 1, 1),
        ("X = 9. No: X = 90", 0, 1),
        ("X = -9, Y = 14.5", 0, 2),
        ("X = 9,000", 0, 1),
        ("X = 9", 1, 0),
        ("We get 9, then 14.", 0, 0),
        ("X = 9 or 10", 0, 0),
        ("X = 9^{9^{9^{9}}}", 0, 0),
        (chain().messages[0]["content"], 0, 0),
    ],
)
def test_wrong_is_told_from_unstated(response, right, wrong):
    assert check_links(response, INFO) == (2, right, wrong)


@pytest.mark.parametrize("response", ["X_{1} = 9, X_{2} = 14", "X_1 = 9, X_2 = 14, X_12 = 3, X = 4", "X₁ = 9, X2 = 14"])
def test_numbered_symbols(response):
    assert check_links(response, {"chain": chain("X_{1}", "X_{2}").record}) == (2, 2, 0)


@pytest.mark.parametrize(
    "response, expected",
    [
        (r"X = 9, Y = 14, \boxed{196}", (1, 1, 0)),
        (r"X = 7, Y = 14, \boxed{196}", (1, 0.5, 1)),
        (r"\boxed{196}", (1, 0, 0)),
        (r"X = 9, Y = 14, \boxed{14}", (0, 1, 0)),
        (r"X = 7, Y = 12, \boxed{144}", (0, 0, 0)),
    ],
)
def test_links_never_move_the_score(response, expected):
    result = compute_score("", response, "196", INFO)
    assert (result["score"], result["link_acc"], result["wrong_link"]) == expected
    assert result["links"] == 2


@pytest.mark.parametrize(
    "record",
    [
        None,
        7,
        INFO["chain"][:-9],
        json.dumps({"version": 99, "parts": []}),
        *(
            json.dumps({"version": 1, "parts": parts})
            for parts in (None, 3, "ab", [None], [{"head": 1}], [{"head": {"symbol": "(", "value": 1}}])
        ),
        json.dumps({"version": 1, "parts": [{"head": {"symbol": "X", "value": "9"}}, {"site": {"symbol": "Y"}}]}),
    ],
)
def test_a_damaged_record_costs_only_the_metric(record):
    result = compute_score("", r"X = 9, \boxed{196}", "196", {"chain": record})
    assert (result["score"], result["links"], result["link_acc"], result["wrong_link"]) == (1, 0, 0, 0)
