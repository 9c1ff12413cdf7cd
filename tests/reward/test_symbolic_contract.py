"""What the symbolic engine relies on in sympy and latex2sympy2_extended, beyond their public interfaces."""

import subprocess
import sys

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy

from verl_composition.reward.symbolic import engine


def parse(text, parser=_Latex2Sympy, **settings):
    return parser(config=ConversionConfig(lowercase_symbols=False), **settings).parse(text)


def test_the_private_parser_takes_our_settings():
    assert {symbol.name for symbol in parse("R - r").free_symbols} == {"R", "r"}
    assert parse("x", is_real=True).is_real
    assert parse(r"180^\circ", convert_degrees=True).doit() == sympy.pi


def test_each_factor_of_a_product_passes_through_the_method_that_we_override():
    seen = {}

    class Watched(_Latex2Sympy):
        def convert_postfix_list(self, arr, i=0):
            seen[i] = super().convert_postfix_list(arr, i)
            return seen[i]

    assert parse("2(3)", Watched).doit() == 5
    assert seen[1] == 3
    assert engine.number("2(3)") == 6


# In a process of its own, since evaluation cannot be enabled again.
WITHOUT_EVALUATION = r"""
from fractions import Fraction
import pytest, sympy
from sympy.parsing.sympy_parser import parse_expr
from verl_composition.reward.symbolic import engine, parsing

x = sympy.Symbol("x")
assert sympy.sympify("1 + 1") == parse_expr("1 + 1") == sympy.lambdify(x, x + 1)(1) == 2
parsing.forbid_evaluation()
assert sympy.sympify("0.1") == sympy.Rational(1, 10)
assert engine.number("0.1234567891") == Fraction("0.1234567891")
with pytest.raises(sympy.SympifyError):
    sympy.sympify("1 + 1")
with pytest.raises(ValueError, match="never run as code"):
    parse_expr("1 + 1")
with pytest.raises(ValueError, match="never run as code"):
    sympy.lambdify(x, x + 1)
"""


def test_sympy_runs_text_only_through_the_names_that_we_replace():
    subprocess.run([sys.executable, "-c", WITHOUT_EVALUATION], check=True, timeout=120)
