"""Turns a formula into a sympy expression with Math-Verify's parser, and keeps what evaluating it would hide."""

import importlib
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn

import sympy
import sympy.physics.units  # `simplify` imports this late, and it parses strings of its own as it loads
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from sympy.core.function import AppliedUndef

SIGNED_LETTERS = frozenset("abxyz")
"""The letters of algebra, which are never taken for a length or a mass."""

# If symbols were lower-cased, R - r would be 0.
_CONVERSION = ConversionConfig(lowercase_symbols=False)
_NUMERAL = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
# A name before a bracket is a factor, as it is for the exact engine, unless it is f or g.
_FACTOR_BEFORE_BRACKET = re.compile(r"((?<![A-Za-z\\])[A-Za-z]*[A-Za-eh-z]|_\{\w+\}|\\(?:theta|alpha|omega|pi)) ?\(")
# Variables that the parser takes for the imaginary unit, a transpose, a differential or a function get other names.
_MISREAD = re.compile(r"\\gamma(?![A-Za-z_])|(\\[A-Za-z]+|_\{[^{}]*\}|_\w)|[ITd](?!_)")
_CALCULUS = re.compile(r"\\int|\\frac\{ ?d(?:\^\{\d\})?[^{}]*(?:\{[^{}]*\})? ?\}\{ ?d")
_PRIMED = re.compile(r"(?<![A-Za-z\\_])([A-Za-z])('+)")
# The parser drops primes, reads gcd(m, n) as 1, and reads 5!! as (5!)!.
_UNREADABLE = re.compile(r"'|! ?!|\\(?:gcd|lcm)(?! ?\([\d, ]+\))")
# sympy would turn dy/dx into 0 and the conjugate of z into z, and gives a value to some integrals that have none.
_NOT_WORKED_OUT = (sympy.Derivative, sympy.Integral, sympy.Sum, sympy.Product, sympy.Limit, sympy.conjugate)


@dataclass(frozen=True, slots=True)
class Formula:
    value: Any
    steps: tuple[Any, ...]
    """Each power and function as written. The formula has a value only where they all do: h/h is not always 1."""

    @property
    def symbols(self) -> set[Any]:
        return {symbol for part in (self.value, *self.steps) for symbol in part.free_symbols}

    @property
    def radicands(self) -> list[Any]:
        """The arguments of its roots and logarithms that hold a variable."""
        return [step.args[0] for step in self.steps if is_root(step) or _is_logarithm(step)]


class _ProductParser(_Latex2Sympy):
    """Math-Verify's parser reads `2(3)` as the mixed number 5, whatever its settings say. We need 6."""

    def convert_postfix_list(self, arr: Any, i: int = 0) -> Any:
        factors = super().convert_postfix_list(arr, i)
        return sympy.UnevaluatedExpr(factors) if i and isinstance(factors, sympy.Rational) else factors


class _Undefined(Exception):
    pass


def forbid_evaluation() -> None:
    """Disable the two ways in which sympy runs strings as Python.

    The parser hands every numeral to `sympify`, which passes it to `parse_expr` and so to `eval`; and `lambdify`,
    which numerical summation uses, compiles the names of symbols. Numerals become exact rationals here instead.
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


@lru_cache(maxsize=1 << 12)
def parse(text: str) -> Formula | None:
    """None unless all of `text` is read and no part is infinite. Math-Verify's `parse` drops what it cannot read."""
    text = _PRIMED.sub(lambda match: f"{match[1]}_{{{len(match[2])}000}}", text)
    if _UNREADABLE.search(text):
        return None
    text = _FACTOR_BEFORE_BRACKET.sub(_as_product, text).replace("°", "^\\circ ")
    if not _CALCULUS.search(text):
        text = _MISREAD.sub(lambda match: match[0] if match[1] else f" q_{{{ord(match[0][-1])}00}}", text)
    steps: list[Any] = []
    try:
        with sympy.evaluate(False):
            tree = _ProductParser(is_real=True, convert_degrees=True, config=_CONVERSION).parse(text)
        value = _evaluate(tree, steps, real_roots="\\sqrt[" in text)
    except (MemoryError, OverflowError, RecursionError):
        raise
    except Exception:  # the parser raises nothing more specific
        return None
    if "|" not in text and any(map(is_root, value.atoms(sympy.Pow))):
        # In a formula of physics, the root of g r^2 is r times the root of g.
        lengths = [symbol for symbol in value.free_symbols if symbol.name not in SIGNED_LETTERS]
        value = value.xreplace({sympy.Abs(symbol): symbol for symbol in lengths})
    return Formula(value, tuple(steps))


def is_root(value: Any) -> bool:
    """Whether it is a root of something with a variable."""
    return bool(value.is_Pow and value.exp.is_Rational and value.exp.q > 1 and value.free_symbols)


def _is_logarithm(value: Any) -> bool:
    return isinstance(value, sympy.log) and bool(value.free_symbols)


def _evaluate(node: Any, steps: list[Any], real_roots: bool) -> Any:
    """Evaluate from the leaves up, so that nothing undefined can cancel or be multiplied by 0 unseen."""
    if not isinstance(node, sympy.Expr) or node.is_Matrix:
        raise _Undefined
    if isinstance(node, _NOT_WORKED_OUT):
        return sympy.Symbol(sympy.srepr(node))
    if node.is_Symbol:
        return sympy.I if node.name == "i" else node
    if isinstance(node, sympy.log) and len(node.args) == 2:
        top, bottom = (sympy.log(part, evaluate=False) for part in node.args)
        node = sympy.Mul(top, sympy.Pow(bottom, -1, evaluate=False), evaluate=False)
    parts = [_evaluate(part, steps, real_roots) for part in node.args]
    if isinstance(node, sympy.UnevaluatedExpr):
        return parts[0]
    if isinstance(node, AppliedUndef):
        return sympy.Symbol(sympy.srepr(node.func(*parts)), real=True)
    if node.is_Pow and real_roots and parts[1].is_Rational and parts[1].q > 1 and parts[1].q % 2:
        # At school, the cube root of -8 is -2, and that of x^3 is x.
        base, power = parts[0].as_base_exp()
        if parts[0].is_negative:
            return (-1) ** parts[1].p * (-parts[0]) ** parts[1]
        if base.is_Symbol and power.is_Integer and (power * parts[1]).is_Integer and min(power, parts[1]) > 0:
            return base ** (power * parts[1])
    value = node.func(*parts) if parts else node
    if value.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.AccumBounds) or (node.is_Pow and parts == [0, 0]):
        raise _Undefined
    if (node.is_Pow or node.is_Function) and not all(part.is_Rational for part in parts):
        steps.append(node.func(*parts, evaluate=False))
    return value


def _as_product(match: re.Match[str]) -> str:
    follows_function = re.search(r"\\[a-z]+(?<!\\pi) ?$", match.string[: match.start()])
    return match[0] if follows_function else f"{match[1]}*("
