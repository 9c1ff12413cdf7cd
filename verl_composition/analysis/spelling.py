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
# A substring that more problems share is part of a template. Trying each of them would take quadratic time.
_MAX_SHARING = 16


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


class ProblemIndex:
    """A set of problems, in which many others are looked up one at a time."""

    def __init__(self, problems: Iterable[str]) -> None:
        self._numbers = {key: number for number, key in enumerate(dict.fromkeys(map(_without_figure, problems)))}
        self._windows = {text: keys for text, keys in _windows(self._numbers).items() if len(keys) <= _MAX_SHARING}

    def __len__(self) -> int:
        return len(self._numbers)

    def find(self, problem: str) -> set[int]:
        """The numbers of the problems that `problem` is, give or take spelling, a figure, or a few added words."""
        key = _without_figure(problem)
        return {self._numbers[one] for one in (key, *_parts_in(key, self._windows)) if one in self._numbers}


def _without_figure(problem: str) -> str:
    """Sets differ in whether they keep drawing code. A problem that is little but its figure keeps it."""
    if "[asy]" in problem and len(key := fingerprint(_FIGURE.sub("", problem))) >= _MIN_CONTAINED:
        return key
    return fingerprint(problem)


def _contained(parts: Collection[str], wholes: Collection[str]) -> Iterator[tuple[str, str]]:
    windows = _windows(parts)
    return ((part, whole) for whole in wholes for part in _parts_in(whole, windows))


def _windows(parts: Iterable[str]) -> dict[str, list[str]]:
    """Index each part by `_STRIDE` consecutive windows, so that looking at every `_STRIDE`th of a whole finds it."""
    index = defaultdict(list)
    for part in parts:
        if len(part) >= _MIN_CONTAINED:
            middle = (len(part) - _MIN_CONTAINED) // 2
            for start in range(middle, middle + _STRIDE):
                index[part[start : start + _WINDOW]].append(part)
    return index


def _parts_in(whole: str, windows: dict[str, list[str]]) -> Iterator[str]:
    """Yield the parts that `whole` contains, if it is at most about twice as long."""
    for start in range(0, len(whole) - _WINDOW + 1, _STRIDE):
        for part in windows.get(whole[start : start + _WINDOW], ()):
            at = whole.find(part) if len(part) < len(whole) <= 2 * len(part) + 150 else -1
            end = at + len(part)
            # "... up to 10" is not contained in "... up to 100".
            if at >= 0 and not (whole[end - 1 : end + 1].isdigit() and end < len(whole)):
                yield part
