"""The symbolic engine: Math-Verify and its parser, with the checks that they lack. Only workers import this."""

import importlib
import re
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn

import sympy
import sympy.physics.units  # `simplify` imports this late, and it parses strings of its own as it loads
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from math_verify import verify

# Without case, R - r would be 0.
_CONVERSION = ConversionConfig(lowercase_symbols=False)
_NUMERAL = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_DIGITS = 100
# A name before a bracket is a factor, as it is for the exact engine, unless it is f or g.
_FACTOR_BEFORE_BRACKET = re.compile(r"((?<![A-Za-z\\])[A-Za-z]*[A-Za-eh-z]|_\{\w+\}|\\(?:theta|alpha|omega|pi)) ?\(")
# Variables that the parser takes for the imaginary unit, a transpose, a differential or a function get other names.
_MISREAD = re.compile(r"\\gamma(?![A-Za-z_])|(\\[A-Za-z]+|_\{[^{}]*\}|_\w)|[ITd](?!_)")
_CALCULUS = re.compile(r"\\int|\\frac\{ ?d(?:\^\{\d\})?[^{}]*(?:\{[^{}]*\})? ?\}\{ ?d")


class _ProductParser(_Latex2Sympy):
    """Math-Verify's parser reads `2(3)` as the mixed number 5, whatever its settings say. Ours are spelled out."""

    def convert_postfix_list(self, arr: Any, i: int = 0) -> Any:
        factors = super().convert_postfix_list(arr, i)
        return sympy.UnevaluatedExpr(factors) if i and isinstance(factors, sympy.Rational) else factors


def forbid_evaluation() -> None:
    """Close the two doors through which sympy runs strings as Python.

    The parser hands every numeral to `sympify`, which passes it to `parse_expr` and so to `eval`; and `lambdify`,
    which numerical summation uses, compiles the names of symbols. Numerals become exact rationals here instead,
    which also keeps Math-Verify from rounding them to six decimal places.
    """

    def numeral(text: str, *args: Any, **kwargs: Any) -> Any:
        if text.isidentifier():
            return sympy.Symbol(text)
        if not _NUMERAL.fullmatch(text):
            raise sympy.SympifyError(text)
        value = Fraction(text)
        return sympy.Rational(value.numerator, value.denominator)

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("text is never run as code")

    vars(importlib.import_module("sympy.parsing.sympy_parser"))["parse_expr"] = numeral
    for module in ("sympy.parsing.sympy_parser", "sympy.utilities.lambdify"):
        vars(importlib.import_module(module)).update(eval=refuse, exec=refuse, compile=refuse)


def same(a: str, b: str) -> bool:
    pair = _pair(a, b)
    if pair is None:
        return False
    answer, gold = pair
    if answer == gold:
        return True
    difference = answer - gold
    # Math-Verify takes any two tiny values for equal, and is slow to give up on a wrong answer. Numbers settle both.
    vanishes = _vanishes(difference)
    if vanishes is False:
        return False
    if vanishes and difference.is_number:
        return True
    return _verify(gold, answer) or _verify(sympy.S.Zero, difference)


def number(text: str) -> Fraction | None:
    value = _parse(text)
    if value is None or not value.is_number:
        return None
    if not value.is_Rational:
        value = value.evalf(40)
        if not value.is_Float:
            return None
        value = sympy.Rational(value)
    return Fraction(value.p, value.q)


def factor_sign(a: str, b: str) -> int:
    pair = _pair(a, b)
    if pair is None or not pair[0].free_symbols or not pair[1].free_symbols:
        return 0
    factor = sympy.simplify(pair[0] / pair[1])
    if not factor.is_number or not factor.is_finite or factor.is_zero:
        return 0
    return 1 if factor.is_positive else -1


def _verify(gold: Any, answer: Any) -> bool:
    return bool(verify(gold, answer, timeout_seconds=None, raise_on_error=True))


@lru_cache(maxsize=1 << 12)
def _parse(text: str) -> Any:
    """A finite sympy expression, or None. Math-Verify's own `parse` would drop what it cannot read and go on."""
    text = _FACTOR_BEFORE_BRACKET.sub(_as_product, text).replace("°", "^\\circ ")
    if not _CALCULUS.search(text):
        text = _MISREAD.sub(lambda match: match[0] if match[1] else f" q_{{{ord(match[0][-1])}00}}", text)
    try:
        tree = _ProductParser(is_real=True, convert_degrees=True, config=_CONVERSION).parse(text)
    except (MemoryError, RecursionError):
        raise
    except Exception:  # the parser raises nothing more specific
        return None
    if not isinstance(tree, sympy.Expr) or tree.is_Matrix:
        return None
    value = tree.xreplace({symbol: sympy.I for symbol in tree.free_symbols if symbol.name == "i"}).doit()
    if "\\sqrt[" in text:  # at school, the cube root of -8 is -2
        value = value.replace(_is_odd_root_of_negative, lambda root: (-1) ** root.exp.p * (-root.base) ** root.exp)
    return None if value.has(sympy.nan, sympy.zoo) else value


def _is_odd_root_of_negative(value: Any) -> bool:
    return bool(value.is_Pow and value.base.is_negative and value.exp.is_Rational and value.exp.q % 2)


def _as_product(match: re.Match[str]) -> str:
    follows_function = re.search(r"\\[a-z]+(?<!\\pi) ?$", match.string[: match.start()])
    return match[0] if follows_function else f"{match[1]}*("


def _pair(a: str, b: str) -> tuple[Any, Any] | None:
    """Both values. Variables count as positive, as lengths and masses are, unless an absolute value says otherwise."""
    first, second = _parse(a), _parse(b)
    if first is None or second is None:
        return None
    if "|" in a + b:
        return first, second
    positive = {symbol: sympy.Symbol(symbol.name, positive=True) for symbol in first.free_symbols | second.free_symbols}
    return first.xreplace(positive), second.xreplace(positive)


def _vanishes(difference: Any) -> bool | None:
    """Whether it cancels to `_DIGITS` digits at one arbitrary point. None if it has no value there."""
    symbols = sorted(difference.free_symbols, key=str)
    point = {symbol: sympy.Rational(37 + 16 * index, 101 + 6 * index) for index, symbol in enumerate(symbols)}
    if difference.has(sympy.Derivative, sympy.Integral, sympy.Sum, sympy.Product):
        return None
    # What is left of a true zero is rounding noise, which changes with the working precision.
    at_point = difference.xreplace(point)
    coarse, fine = (at_point.evalf(15, maxn=digits) for digits in (_DIGITS, 2 * _DIGITS))
    if not (fine.is_number and fine.is_finite):
        return None
    if fine != 0 and abs(coarse - fine) <= abs(fine) / 1000:
        return False
    # A huge factor magnifies the noise until it hides any difference, so only faint noise counts as zero.
    return bool(abs(fine) < sympy.Rational(1, 10**_DIGITS))
