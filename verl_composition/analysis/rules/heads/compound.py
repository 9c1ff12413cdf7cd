"""Heads for answers that hold several numbers: tuples, matrices, lists and intervals."""

import re
from itertools import pairwise

from verl_composition.analysis.rules.heads.definitions import define, simplest
from verl_composition.analysis.rules.heads.units import split_unit
from verl_composition.analysis.rules.refusals import NoHead, NoHeadError
from verl_composition.answers.forms import both_signs, matrix_rows
from verl_composition.answers.latex import split
from verl_composition.answers.strict import Exact, evaluate
from verl_composition.chains.types import ANSWER, Head

_ZERO = Exact.of(0)
_MATRIX = re.compile(r"\\begin\{([pb]matrix)\}(.*)\\end\{\1\}")
_SHOWS_SIZE = re.compile(r"matrix\}|\d ?(?:\\times|×|x|by) ?\d|\d ?, ?-?\d|vector|plane|ax[ie]s|origin|阶")
_COMMA = re.compile(",")
_BRACKETED = re.compile(r"([(\[])(.*,.*)([)\]])")
_NAME = re.compile(r"^(?:[A-Za-z](?:_\{?\d\}?)?|\([a-z, ]+\)) ?(?:=|\\in\b) ?")
_ASKS_INTERVAL = re.compile(
    r"interval|domain|\brange\b|inequalit|(?:all|possible|what) (?:\w+ ){0,2}values|范围|解集|区间|[义值]域"
)
_ASKS_TUPLE = re.compile(
    r"ordered|pair|triple|point|coordinate|vector|vertex|cent(?:er|re)|focus|\( ?[a-z] ?, ?[a-z] ?[,)]|坐标"
)
_NOT_UNIQUE = re.compile(
    r"direction vector|normal vector|eigenvector|find an? (?:\w+ )?(?:vector|matrix|pair|point|triple)"
)
_DIGITS = re.compile(r"[0-9]{1,13}")
_ARRANGES = re.compile(r"[Aa]rrang|[Pp]ermut|some order|\bonce\b|排列|排序|填入")
_ANGULAR = re.compile(r"polar|spherical|cylindrical|\\theta")


def collection_heads(text: str, problem: str, question: str) -> list[Head] | None:
    """Return the Heads of the normalised answer `text`, or None if it is a single value."""
    bare = _NAME.sub("", text)
    if _only_rearranges(text, problem):
        raise NoHeadError(NoHead.ON_SHOW)
    if matrix := _MATRIX.fullmatch(bare):
        cells = [cell for row in matrix_rows(matrix[2]) for cell in row if cell]
        if cells in _scalar_matrices(cells[:1]) and not _SHOWS_SIZE.search(problem):
            raise NoHeadError(NoHead.AMBIGUOUS)  # `6I` is as right at any other size
        return _ordered([evaluate(cell) for cell in cells], "entries", "matrix", question)
    if bare.startswith("\\{") and bare.endswith("\\}") and "\\cup" not in bare:
        return _list(split(bare[2:-2], _COMMA)[0], problem)
    items = split(text, _COMMA)[0]
    if len(items) > 1 or "\\pm" in text:
        return _list(items, problem)
    if "\\cup" in bare:
        return _intervals(bare.split("\\cup"))
    bracketed = _BRACKETED.fullmatch(bare)
    if not bracketed:
        return None
    items = split(bracketed[2], _COMMA)[0]
    if len(items) == 2 and _is_interval(bracketed, items, problem, question):
        return _intervals([bare])
    if _ANGULAR.search(question) and re.search(r"\\pi|°", bare):
        # An angle can be written in many ways, so only the radius is used.
        return define(evaluate(items[0]), f"the first coordinate of {ANSWER}", "tuple")
    return _ordered([evaluate(item) for item in items], "coordinates", "tuple", question)


def _scalar_matrices(diagonal: list[str]) -> list[list[str]]:
    return [(diagonal + ["0"] * size) * (size - 1) + diagonal for size in (2, 3)]


def _only_rearranges(text: str, problem: str) -> bool:
    """Whether the answer puts the problem's own numbers in another order, which changes no sum."""
    if "," not in text and "&" not in text:
        return False
    numbers, printed = sorted(_DIGITS.findall(text), key=int), _DIGITS.findall(problem)
    if len(set(numbers)) < 3:
        return False
    if _ARRANGES.search(problem) and all(int(high) - int(low) == 1 for low, high in pairwise(numbers)):
        return True
    return any(sorted(printed[start : start + len(numbers)], key=int) == numbers for start in range(len(printed)))


def _is_interval(bracketed: re.Match[str], items: list[str], problem: str, question: str) -> bool:
    ends = bracketed[1] + bracketed[3]
    if ends in ("(]", "[)") or "\\infty" in bracketed[2]:
        return True
    interval, pair = bool(_ASKS_INTERVAL.search(question)), bool(_ASKS_TUPLE.search(question))
    if re.search(r"interval|set of all", question) or (interval and not pair):
        return True
    if ends == "[]" and re.search(r"find all|solve|values", question):
        return True
    if ends == "()" and not interval and (pair or _ASKS_TUPLE.search(problem.lower())):
        return False
    difference = evaluate(f"({items[0]})-({items[1]})")
    if ends == "()" and difference.is_real and difference.approximation() >= 0:
        return False
    raise NoHeadError(NoHead.AMBIGUOUS)


def _ordered(values: list[Exact], noun: str, kind: str, question: str) -> list[Head]:
    if _NOT_UNIQUE.search(question) or not values:
        raise NoHeadError(NoHead.AMBIGUOUS)
    if not all(value.is_real for value in values):
        raise NoHeadError(NoHead.SYMBOLIC)
    return _sums(values, f"the {noun} of {ANSWER}", kind)


def _list(items: list[str], problem: str) -> list[Head]:
    if len({name[0][0] for item in items if (name := _NAME.match(item))}) > 1:
        raise NoHeadError(NoHead.AMBIGUOUS)
    values: list[Exact] = []
    units = set()
    for item in items:
        number, unit = split_unit(_NAME.sub("", item), problem)
        units.add(unit)
        if number.count("\\pm") > 1:
            raise NoHeadError(NoHead.AMBIGUOUS)
        for signed in both_signs(number) if "\\pm" in number else [number]:
            if (value := evaluate(signed)) not in values:
                values.append(value)
    if len(units) > 1:
        raise NoHeadError(NoHead.AMBIGUOUS)
    members = f"the distinct values in {ANSWER}" + (f" (in {unit})" if unit else "")
    if not all(value.is_real for value in values):
        squares = [value.real * value.real + value.imaginary * value.imaginary for value in values]
        return define(sum(squares, _ZERO), f"the sum of the squared absolute values of {members}", "list")[:1]
    choices = {
        f"the sum of the squares of {members}": sum((value * value for value in values), _ZERO),
        f"the largest of {members}": max(values, key=Exact.approximation),
    }
    return simplest(choices, "list")


def _intervals(pieces: list[str]) -> list[Head]:
    """A solver may cut a set into other pieces than the reference does, so only maximal intervals are accepted."""
    endpoints: list[Exact] = []
    brackets = []
    for piece in pieces:
        match = _BRACKETED.fullmatch(piece.strip())
        if not match or len(ends := split(match[2], _COMMA)[0]) != 2:
            raise NoHeadError(NoHead.UNREADABLE)
        for end, bracket in zip(ends, (match[1], match[3]), strict=True):
            if not re.fullmatch(r"[-+]? ?\\infty", end):
                endpoints.append(evaluate(end))
                brackets.append(bracket)
    if not endpoints:
        raise NoHeadError(NoHead.NO_ENDPOINT)
    if not all(end.is_real for end in endpoints):
        raise NoHeadError(NoHead.SYMBOLIC)
    distinct = endpoints[:1]
    for (low, left), (high, right) in pairwise(zip(endpoints, brackets, strict=True)):
        if low.approximation() > high.approximation() or (low == high and left + right != ")("):
            raise NoHeadError(NoHead.AMBIGUOUS)
        if low != high:
            distinct.append(high)
    return _sums(distinct, f"the distinct finite endpoints of {ANSWER} (in simplest interval notation)", "interval")


def _sums(values: list[Exact], members: str, kind: str) -> list[Head]:
    squares = [value * value for value in values]
    return simplest(
        {f"the sum of {members}": sum(values, _ZERO), f"the sum of the squares of {members}": sum(squares, _ZERO)}, kind
    )
