"""Reads a worked solution as a list of arithmetic steps. A step is parsed into a tree, and never executed."""

import ast
import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from verl_composition.analysis.variants.quantities import DIGITS, Number, divide, int_if_whole, read_number

_MAX_STEP_CHARS = 120
_OPERATIONS: dict[type, Callable[[Number, Number], Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: divide,
}
_ARITHMETIC = re.compile(r"[0-9.+\-*/() ]+")
_SIGNS = str.maketrans("×÷−–—", "*/---")
_NUMBER = re.compile(DIGITS, re.ASCII)
_ANNOTATION = re.compile(r"<<([^<>=]*)=([^<>=]*)>>")
# An annotated step, or an equals sign that is followed by one number and no annotation.
# The look-ahead and `\3` take the whole number. Python 3.10 has no atomic groups.
_STEP = re.compile(rf"{_ANNOTATION.pattern}|= ?\$? ?(?=({DIGITS}))\3(?![^=]*<<| ?[-+*/x] ?[\d$(]|[a-z]\b)", re.ASCII)
_PROSE_TOKEN = re.compile(rf"({DIGITS})( ?%)?|([+*()]|[-/](?![a-z])|(?<![a-z])x(?![a-z]))|([=:;,.>])", re.ASCII)
# With an unknown, the steps show only pieces of the calculation.
_ALGEBRA = re.compile(
    r"\blet (?:[a-z]\b|the |['\w]+ (?:be|=|represent))|\bvariable|\bequation|(?<![\w'’./])\d*[b-fi-km-z] ?[=+]"
    r"|[=+] ?\d*[b-fi-kn-z]\b(?!['’])"
)


class Operation(NamedTuple):
    function: Callable[[Number, Number], Number]
    left: "Expression"
    right: "Expression"
    value: Number


Expression = Operation | Number


class WorkedLine(NamedTuple):
    """A line of a solution."""

    steps: list[Expression]
    stated: list[Number]
    """The numbers in its prose."""


class Untraceable(Exception):
    """The solution holds something that the rules cannot account for. The argument says what."""


def value_of(expression: Expression) -> Number:
    return expression.value if isinstance(expression, Operation) else expression


def read_solution(solution: str) -> list[WorkedLine]:
    """Read lower-case worked steps in the style of GSM8K, or bare equations such as `( 76.0 - 25.0 )` and `7+2=9`."""
    text = solution.partition("####")[0].translate(_SIGNS)
    if "<<" not in text:
        return [_equation(part) for part in re.split(r"[;\n]|, ", text) if part.strip()]
    if _ALGEBRA.search(_ANNOTATION.sub("", text)):
        raise Untraceable("algebra")
    return [_line(line) for line in text.splitlines()]


def _equation(text: str) -> WorkedLine:
    expression, _, result = re.sub(r"^\s*x\s*=|=\s*x\s*$", "", text).partition("=")
    return WorkedLine([_checked(expression, result or expression)], [])


def _line(line: str) -> WorkedLine:
    steps = []
    for match in _STEP.finditer(line):
        if match[3] is None:
            steps.append(_checked(match[1], match[2]))
        elif step := _prose_step(line[: match.start()], read_number(match[3])):
            steps.append(step)
    return WorkedLine(steps, [read_number(text) for text in _NUMBER.findall(_ANNOTATION.sub(" ", line))])


def _checked(text: str, result: str) -> Expression:
    step, stated = _parse(text), _parse(result)
    if step is None or stated is None or value_of(step) != value_of(stated):
        raise Untraceable("step_not_exact")
    return step


def _prose_step(before: str, result: Number) -> Operation | None:
    """The calculation that ends `before` and gives `result`, as in "14 pens/box * 60 boxes = 840"."""
    tokens: list[str] = []
    for number, percent, sign, boundary in _PROSE_TOKEN.findall(before):
        is_number, follows_number = bool(number), bool(tokens) and tokens[-1][0] not in "+-*/("
        if boundary or (follows_number and (is_number or sign == "(")):
            tokens = []
        if not boundary:
            tokens.append(number.replace(",", "") + percent.strip() if is_number else sign.replace("x", "*"))
    text = "".join(tokens)
    for reading in (re.sub(r"([\d.]+)%", r"(\1/100)", text), text.replace("%", "")):
        step = _parse(reading)
        if isinstance(step, Operation) and step.value == result:
            return step
    return None


def _parse(text: str) -> Expression | None:
    text = text.strip()
    if len(text) > _MAX_STEP_CHARS or not _ARITHMETIC.fullmatch(text):
        return None
    if _NUMBER.fullmatch(text):
        return read_number(text)
    try:
        return _tree(ast.parse(text, mode="eval").body, text)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def _tree(node: ast.expr, text: str) -> Expression:
    if isinstance(node, ast.Constant):
        return read_number(text[node.col_offset : node.end_col_offset])
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd):
        return _tree(node.operand, text)
    if isinstance(node, ast.BinOp) and (function := _OPERATIONS.get(type(node.op))):
        left, right = _tree(node.left, text), _tree(node.right, text)
        return Operation(function, left, right, int_if_whole(function(value_of(left), value_of(right))))
    raise ValueError(text)
