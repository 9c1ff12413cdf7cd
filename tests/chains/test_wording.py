import random
import re

import pytest

from verl_composition import CompositionError, Head, Seed
from verl_composition.analysis.rules import analyse
from verl_composition.chains.composer import Composer, Rejection
from verl_composition.chains.wording import load_wording

SHARE = analyse("袋中有 14 个红球和 22 个绿球。红球占几分之几？", r"\frac{7}{18}")
SQUARE = analyse("一个正方形的边长是 $19$，它的面积是多少？", "361")


def text(wording, *seeds):
    chain = Composer(wording=load_wording(wording)).compose(seeds or (SHARE, SQUARE), random.Random(0))
    return chain.messages[-1]["content"] if not isinstance(chain, Rejection) else chain


def test_chinese_seeds_get_no_english_word():
    prompt = text("zh")
    assert "记 $X$ 为把第 1 题的答案写成分母为正的最简分数后，分子与分母之和。" in prompt
    assert "本题中，$Y$ 比 $X$ 小 6。" in prompt
    assert re.findall("[a-z]+", prompt) == ["boxed"]


@pytest.mark.parametrize(
    "answer",
    [
        r"3\sqrt5",
        r"\frac{5\pi}{6}",
        r"(3, \frac12, 9)",
        r"[3, 11)",
        "3, 8, 11",
        "7-4i",
        "2x^2-5x+9",
        "2143_5",
        "4:9",
        r"35\%",
        r"18\text{ cm}^2",
        r"3+\sqrt7",
        "40320",
        r"4:35\text{ p.m.}",
        r"\begin{pmatrix}3&4\\5&6\end{pmatrix}",
    ],
)
def test_chinese_has_words_for_every_head_of_the_rules(answer):
    question = {"2x^2-5x+9": "Expand the product in $x$.", "4:9": "Find the ratio."}.get(answer, "Find all values.")
    heads = analyse(question, answer, trusted=True).heads
    assert heads
    for head in heads:
        words = load_wording("zh").define(head.definition)
        assert re.findall("[a-z]+", words) == ["answer"]
        assert re.findall(r"\d+", words) == re.findall(r"\d+", head.definition)


def test_a_head_with_no_words_is_not_used():
    own = Seed.create("Name a thing.", "wheel", heads=[Head(5, "the number of letters in {answer}")])
    assert text("zh", own, SQUARE) is Rejection.NO_HEAD


def test_a_users_file_changes_what_it_names_and_its_own_words_are_no_symbols(tmp_path):
    (path := tmp_path / "es.yaml").write_text(
        "\ufefflast_comma: ' y '\r\nvariable: 'Sea {symbol} {definition} \\text{ya}.'\r\n"
        "answer: 'la respuesta {number}'\r\ndefinitions:\r\n"
        "  'the sum of the numerator and the denominator when {x} is written as a fraction in lowest terms with a "
        "positive denominator': 'numerador más denominador de {x}'\r\n",
        encoding="utf-8",
    )
    prompt = text(path)
    assert "except for $X$ y $Z$." in prompt
    assert "Sea $X$ numerador más denominador de la respuesta 1 \\text{ya}." in prompt


@pytest.mark.parametrize(
    "content, message",
    [
        ("more: 'more than {term}'", r"`more` must hold \{amount\}, \{term\}"),
        ("link: '{symbol} is {relation} {value}'", "once each and no other"),
        ("openning: 'Hello'", "`openning` is no phrase"),
        ("line: 'Problem {number}:'", "must show a"),
        ("heading: {number}", "must be text"),
        ('line: "{number}: \\boxed{}"', "must be text"),
        ("definitions: {'the square of {x}': 'el cuadrado'}", r"must hold \{x\}"),
        ("definitions: {'{x}': 'el {x}'}", "needs words"),
        ("less: '{amount} more than {term}'", "`more` and `less` have the same words"),
        ("base: fr", "must be en or zh"),
        ("- a list", "key: phrase"),
        ("a: b: c", "not YAML or JSON"),
    ],
)
def test_a_file_that_would_give_unsolvable_prompts_is_refused(tmp_path, content, message):
    (path := tmp_path / "own.yaml").write_text(content)
    with pytest.raises(CompositionError, match=message):
        load_wording(path)


def test_an_unknown_name_is_refused():
    with pytest.raises(CompositionError, match="must be en, zh or a file, got 'fr'"):
        load_wording("fr")
