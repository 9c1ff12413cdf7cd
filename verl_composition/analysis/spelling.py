"""Whether two texts are the same problem, or the same answer, in another spelling."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

_SYMBOLS = str.maketrans(
    {"×": "*", "·": "*", "⋅": "*", "÷": "/", "⁄": "/", "−": "-", "–": "-", "≤": "<=", "≥": ">=", "≠": "!=", "°": "circ"}
    | {"√": "sqrt", "∞": "infty", "∠": "angle", "△": "triangle", "∑": "sum", "∈": "in", "π": "pi", "θ": "theta"}
    | {"α": "alpha", "β": "beta", "γ": "gamma", "ω": "omega", "λ": "lambda", "φ": "phi", "μ": "mu", "δ": "delta"}
)
_COMMANDS = {"times": "*", "cdot": "*", "div": "/", "over": "/", "le": "<=", "leq": "<=", "leqslant": "<=", "lt": "<"}
_COMMANDS |= {"ge": ">=", "geq": ">=", "geqslant": ">=", "gt": ">", "ne": "!=", "neq": "!=", "degree": "circ"}
_COMMANDS |= {"dbinom": "binom", "tbinom": "binom", "pmod": "mod", "bmod": "mod", "varphi": "phi", "bar": "overline"}
_LAYOUT = re.compile(
    r"left|right|bigg?[lr]?|displaystyle|text[a-z]*|math[a-z]+|mbox|emph|operatorname|q?quad|[lc]?dots[bcm]?|[dtc]?frac"
    r"|limits|[lr]?vert|mid|bf|it|rm"
)
_COMMAND = re.compile(r"\\(?:begin|end)\s*\{[a-z*]{1,20}\}|\\([a-z]+)")
_ARGUMENT = r"\s*(\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}\}|\w)"
_FRACTION = re.compile(rf"\\[dtc]?frac{_ARGUMENT}{_ARGUMENT}")
_IGNORED = re.compile(r"\\!|(?<!\d)\.|\.(?!\d)|-(?=[a-z]{3})|[^\w+\-*/=<>!.]|_")
_FIGURE = re.compile(r"\[asy\].*?(?:\[/asy\]|$)", re.DOTALL)
# To find one problem inside another, substrings of _WINDOW characters are compared at every _STRIDE-th position.
_WINDOW, _STRIDE = 24, 16
# A shorter problem matches only if it is equal.
_MIN_CONTAINED = _WINDOW + _STRIDE


def fingerprint(problem: str) -> str:
    """Return `problem` without its spacing, case, punctuation and LaTeX mark-up. Numbers and operators remain."""
    text = problem.casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
    if "\\" in text:
        for _ in range(2):
            text = _FRACTION.sub(r"\1/\2", text)
        text = _COMMAND.sub(_plain_command, text)
    return _IGNORED.sub("", text) or problem


def same_answer(first: str, second: str) -> bool:
    if "".join(first.split()) == "".join(second.split()):
        return True
    from verl_composition.reward import Verdict, compare, vote_key

    return vote_key(first) == vote_key(second) or compare(first, second) is Verdict.RIGHT


def _plain_command(match: re.Match[str]) -> str:
    name = match[1] or ""
    return "" if _LAYOUT.fullmatch(name) else _COMMANDS.get(name, name)


def matching(problems: Iterable[str], others: Iterable[str]) -> set[str]:
    """Those of `problems` that are among `others`, give or take spelling, a figure, or a few words at either end."""
    keys = {problem: _without_figure(problem) for problem in problems}
    ours, theirs = set(keys.values()), {_without_figure(other) for other in others}
    found = ours & theirs
    found.update(whole for _, whole in _contained(theirs, ours))
    found.update(part for part, _ in _contained(ours, theirs))
    return {problem for problem, key in keys.items() if key in found}


def _without_figure(problem: str) -> str:
    """Sets differ in whether they keep drawing code. A problem that is little but its figure keeps it."""
    if "[asy]" in problem and len(key := fingerprint(_FIGURE.sub("", problem))) >= _MIN_CONTAINED:
        return key
    return fingerprint(problem)


def _contained(parts: Collection[str], wholes: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the pairs in which a whole contains a part, and is at most about twice as long.

    A part is indexed by `_STRIDE` consecutive windows, so that looking at every `_STRIDE`th window of a whole finds it.
    """
    index = defaultdict(list)
    for part in parts:
        if len(part) >= _MIN_CONTAINED:
            middle = (len(part) - _MIN_CONTAINED) // 2
            for start in range(middle, middle + _STRIDE):
                index[part[start : start + _WINDOW]].append(part)
    for whole in wholes:
        for start in range(0, len(whole) - _WINDOW + 1, _STRIDE):
            for part in index.get(whole[start : start + _WINDOW], ()):
                at = whole.find(part) if len(part) < len(whole) <= 2 * len(part) + 150 else -1
                end = at + len(part)
                # "... up to 10" is not contained in "... up to 100".
                if at >= 0 and not (whole[end - 1 : end + 1].isdigit() and end < len(whole)):
                    yield part, whole
