"""Whether two texts are the same problem, or the same answer, in another spelling."""

import re
import unicodedata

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
