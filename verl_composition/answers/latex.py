"""Normalises the many ways to typeset an answer. Nothing here changes what an answer means.

In the result, `*` and `/` are the only signs for products and quotients, `°` and `%` stand for themselves, `¤` is a
dollar sign, arguments have braces, and each word that was set as text begins with `WORD`.
"""

import re
import unicodedata
from fractions import Fraction
from string import ascii_lowercase

from verl_composition.answers.boxes import closing_brace
from verl_composition.answers.foreign import in_english

WORD = "`"
GREEK = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|rho|sigma|tau|phi|chi|psi|omega"
    "|Gamma|Delta|Theta|Lambda|Sigma|Phi|Psi|Omega"
)
FUNCTIONS = "arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|sec|csc|log|ln|exp"


def _table(spellings: dict[str, str]) -> dict[str, str]:
    return {spelling: meaning for meaning, group in spellings.items() for spelling in group.split()}


_SIGNS = {
    "-": "− – — ‐ ‑",
    "*": r"× · ⋅ ∙ ∗ \times \cdot \ast",
    "/": r"÷ ⁄ ∕ \div",
    "°": r"º ˚ \degree \textdegree",
    "%": r"\%",
    "¤": r"\$ \textdollar",
    "|": r"\vert \lvert \rvert \mid",
    ":": r"∶ \colon",
    "<": r"\lt",
    ">": r"\gt",
    "(": r"⟨ \langle",
    ")": r"⟩ \rangle",
    "[": r"\lbrack",
    "]": r"\rbrack",
    "...": r"\ldots \dots \cdots",
    ".": "。",
    " ": r"~ \, \; \: \> \quad \qquad \space \enspace \thinspace \displaystyle \textstyle",
    "": r"""` $ € £ ¥ ₹ \( \) \[ \] \! \euro \pounds \left \right \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr \biggl
        \biggr \middle \rm \bf \it \limits \large \Large \small"""
    + " \u200b \ufeff",
    r"\{": r"\lbrace",
    r"\}": r"\rbrace",
    r"\frac": r"\dfrac \tfrac \cfrac \nicefrac",
    r"\binom": r"\dbinom \tbinom",
    r"\overline": r"\bar",
    r"\log_{10} ": r"\lg",
    r"\tan": r"\tg",
    r"\cot": r"\ctg \cotg",
    r"\arctan": r"\arctg",
    r"\sin": r"\sen",
    r"\equiv ": "≡",
    r"\phi": r"\varphi",
    r"\epsilon": r"\varepsilon",
    r"\le ": r"≤ ⩽ \leq \leqslant",
    r"\ge ": r"≥ ⩾ \geq \geqslant",
    r"\ne ": r"≠ \neq",
    r"\approx ": r"≈ \simeq \sim",
    r"\emptyset ": r"∅ \varnothing",
    r"\setminus ": r"∖ \backslash",
    r"\text{ or }": r"∨ \lor \vee",
    r"\text{ and }": r"∧ \land \wedge",
    r"\text{ angstrom}": r"Å \AA",
    r"\mathbb{R}": "ℝ",
    r"\sqrt[3]": "∛",
    **{rf"\{name} ": sign for name, sign in _table({"√": "sqrt", "∞": "infty", "∈": "in", "∪": "cup"}).items()},
    **{rf"\{name} ": sign for name, sign in _table({"±": "pm", "∓": "mp", "π": "pi", "∠": "angle"}).items()},
}
_SPELLINGS = _table(_SIGNS) | {"\\ ": " ", "µ": r"\mu "}
for _name in GREEK.split("|"):
    _case, _letter = "CAPITAL" if _name[0].isupper() else "SMALL", _name.upper().replace("LAMBDA", "LAMDA")
    _SPELLINGS[unicodedata.lookup(f"GREEK {_case} LETTER {_letter}")] = rf"\{_name} "

_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|[^ -#%-_a-}]")
_SCRIPTS = re.compile("([⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+)|([₀-₉]+)|([¼-¾⅐-⅞])")
_STYLE = re.compile(
    r"\\(?:(?P<text>text(?:bf|it|rm|sf|tt|normal|up)?|[mh]box|mathrm|operatorname|emph)"
    r"|math(?:bf|it|sf|tt)|boldsymbol|bm|underline|boxed|(?:text)?color ?\{\w+\}) ?\{"
)
_WORD_IN_TEXT = re.compile(r"(?<![A-Za-z\\`'])(?![eid]$)(?=[A-Za-z])")
_TWO_ARGUMENTS = re.compile(r"\\(?:frac|binom)(?![A-Za-z]{2})")
_ARGUMENT = re.compile(r" ?(\{|\\[A-Za-z]+|\w)")
GROUPED = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_BRACKET = re.compile(r"\\begin|\\end|[()\[\]{}]")
_NOT_A_SCRIPT = r"(?<![\d.^_])"
_NOUN = re.compile(r"(?=.*[aeiouy]|A|E|I|O|U)[A-Za-z][a-z]{2,}|[A-Z]{2,}s")
_BACKSLASHES = re.compile(r"\\+")
_ESCAPED = re.compile(r"\\\\(?:[A-Za-z]{2}|[{%$,!])")


def _repeating(match: re.Match[str]) -> str:
    whole, fixed, period = match[1] or "0", match[2], re.sub(r"\D", "", match[3])
    value = (int(whole + fixed) + Fraction(int(period), 10 ** len(period) - 1)) / 10 ** len(fixed)
    return rf"(\frac{{{value.numerator}}}{{{value.denominator}}})"


def _mixed_in_brackets(match: re.Match[str]) -> str:
    before, whole, top, bottom = match.groups()
    return f"{before}({whole}+{top}/{bottom})" if int(top) < int(bottom) else match[0]


def _noun_in_brackets(match: re.Match[str]) -> str:
    """`37 (ants)` names what is counted, while `2(abc)` and `3(a - b)` are products."""
    words = re.findall("[A-Za-z]+", match[1])
    if not any(_NOUN.fullmatch(word) and word not in ascii_lowercase for word in words):
        return match[0]
    return f" ({' '.join(WORD + word for word in words if len(word) > 1)})"


def _system_as_list(match: re.Match[str]) -> str:
    if re.search(r"[^=\s\\}] ?& ?[^=\s\\]|&.*(?:[<>`]|\\[lg]e)", match["rows"]):  # cases of a function are no system
        return match[0]
    return match["before"] + re.sub(r",? ?\\\\", ", ", match["rows"].replace("&", "")).strip(", ")


_SYSTEM = (
    r"(?P<before>^|[,;] ?|or )(?P<brace>\\\{ ?)?"
    r"\\begin\{(?P<kind>cases|aligned|gathered|(?(brace)(?:array|matrix)|(?!)))\}"
    r"(?:\{[lcr ]+\})?(?P<rows>.*?)\\end\{(?P=kind)\}(?= ?$| ?[,;]| ?`?or)"
)
_EARLY = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<![\d}.])(?:(0)\{,\}(\d+)|(\d+)\{,\}(\d\d?|\d{4,}))(?!\d|\{,\})", r"\1\3.\2\4"),
        (r"(?<=\d)(?:,\\! ?|\{,\}|\\[,;!]|~)(?=\d{3}(?!\d))", ""),
        (r"\\(?:left|right)\.|\\phantom ?(?:\{[^{}]*\}|-)|\\hspace\{[^{}]*\}", " "),
        (r"^\*\*(.+)\*\*$", r"\1"),
        (r"\{ ?\\rm ", r"\\text{"),
        (r"\\rm ([A-Za-z/ ]+)", r"\\text{\1}"),
    )
]
# Each rule is tried only if its trigger occurs, which is what makes a plain answer cheap.
_LATE = [
    (trigger, re.compile(pattern), replacement)
    for trigger, pattern, replacement in (
        ("begin", _SYSTEM, _system_as_list),
        ("circ", r"(?:\{\})?\^ ?(?:\\circ|\{ ?\\circ ?\})", "°"),
        ("°", r"\^ ?(?:°|\{°\})", "°"),
        ("prime", r"\^ ?(?:\\prime|\{((?: ?\\prime)+) ?\})", lambda m: "'" * m[0].count("prime")),
        ("`", r"\^\{ ?(`(?:st|nd|rd|th))\}", r"\1"),
        ("_", r"_ ?\{[^{}]*\}", lambda m: m[0].replace(WORD, "").replace(" ", "")),
        ("base", r"^([\dA-F]+) ?(?:`?in )?\(?(?:`?in )?`?base (\d{1,2})\)?$", r"\1_{\2}"),
        ("m", r"`?\b([apAP])\. ?`?[mM]\b\.?", r"`\1m"),
        ("M", r"`?\b([AP])\. ?`?M\b\.?", r"`\1m"),
        ("", rf"(?<![A-Za-z\\`])`?(sqrt|pi|(?:{FUNCTIONS})(?= ?[\d(_^{{\\]| [a-z]\b))(?![A-Za-z])", r"\\\1 "),
        ("g", r"(?<![A-Za-z\\`])`?(lg|c?tg|arctg)(?= ?[\d(^\\]| [a-z]\b)", lambda m: _SPELLINGS["\\" + m[1]] + " "),
        ("mod", r"\( ?(?:\\b?|`)?mod ?\{?(\w+)\}? ?\)|\\pmod ?(\w+)", r"\\pmod{\1\2}"),
        ("equiv", r"(?:\\b?|`)mod ?\{?(\w+)\}?$", r"\\pmod{\1}"),
        ("C_", r"(?<![A-Za-z])`?C_\{?([3-9]|\d\d+|\d?n(?:[-+]\d)?)\}?\^(?:\{([^{}]+)\}|(\w))", r"\\binom{\1}{\2\3}"),
        ("]", r"(^|\\cup ?|\\in ?)\]", r"\1("),
        ("[", r"\[(?=$| ?\\cup)", ")"),
        ("nf", r"(?<![A-Za-z\\`])`?[Ii]nf(?:inity)?\b", r"\\infty "),
        ("**", r"\*\*", "^"),
        ("=", r"<=|>=|(?<= )!=", lambda m: {"<": r"\le ", ">": r"\ge ", "!": r"\ne "}[m[0][0]]),
        ("{", r"\{([,:])\}", r"\1"),
        ("over", r"(?:^|\{)([^{}]+)\\over(?![a-z])([^{}]+)(?:\}|$)", r"{\\frac{\1}{\2}}"),
        ("choose", r"\{([^{}]+)\\choose([^{}]+)\}", r"\\binom{\1}{\2}"),
        ("sqrt", r"(\\sqrt(?: ?\[\w+\])?) *(?:\(([^()]*)\)|(\d+(?:\.\d+)?|\\pi|[A-Za-z]))", r"\1{\2\3}"),
        ("^", r"\^ ?(?:\(([^()]*)\)|(-?\d+(?:\.\d+)?|-?[A-Za-z]))", r"^{\1\2}"),
        ("^", r"(?<=\d) ?x ?(?=10\^)", "*"),
        (" ", r"(?<![\d.^_])[1-9]\d{0,2}(?: \d{3})+(?![\d/])", lambda m: m[0].replace(" ", "")),
        ("\\", r"(?<!\d)(\d*)\.(\d*) ?(\\overline ?(?:\{ ?\d+ ?\}|\d)|\\dot\{\d\}(?:\d*\\dot\{\d\})?)", _repeating),
        ("...", r"(?<!\d)(\d*)\.(\d{0,6}?)(\d{1,6}?)\3{2,} ?\.\.\.", _repeating),
        ("", r"(?<![\w.])(\d+\.?\d*)[eE]\+?(-?\d+)(?![\w.^])", r"\1*10^{\2}"),
        (".", r"(?<![\w.])\.(?=\d)", "0."),
        ("frac", _NOT_A_SCRIPT + r"(\d+) ?(?:`?and )?(\\frac\{ ?\d+ ?\}\{ ?\d+ ?\})(?! ?\^)", r"(\1+\2)"),
        ("/", _NOT_A_SCRIPT + r"(\d+) (?:`?and )?(\d+/\d+)(?![\d.^])", r"(\1+\2)"),
        ("/", r"((?:^|[=,;] ?)-?)(\d+) ?\(\(?(\d+)\)?/\(?(\d+)\)?\)(?= ?(?:$|[,;`%(]|[a-z]{2}))", _mixed_in_brackets),
        ("", r"(?<=[\d})%°]) ?[(\[] ?([A-Za-z][A-Za-z' .-]*)[)\]](?=$|[,;.])", _noun_in_brackets),
        ("¤", r"¤ ?-", "-¤"),
    )
]

# The strict mode knows only these spellings, and leaves the rest as it finds them.
_STRICT_SIGNS = r"""− – × · ⋅ ⁄ 。 √ ∞ ∪ ± π ≈ $ \times \cdot \degree \% \$ \( \) \[ \] \! \, \; \: \quad \qquad
    \left \right \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr \biggl \biggr \displaystyle
    \dfrac \tfrac \cfrac \dbinom \tbinom"""
_STRICT_SPELLINGS = {sign: _SPELLINGS[sign] for sign in (*_STRICT_SIGNS.split(), "\\ ")}
_STRICT_STYLE = re.compile(r"\\(?:(?P<text>text(?:bf|it|rm|normal)?|mbox|mathrm|operatorname)|mathbf|boxed) ?\{")
_STRICT_EARLY = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:,\\! ?|\{,\}|\\,| )(?=\d{3}(?![\d/]))", ""),
        (r"(?<=\D)~|(?<=\d)~(?!\d)|\\phantom ?(?:\{[^{}]*\}|-)", " "),  # between digits, `~` marks a range
        (r"\\\\(?!\[)", r"\g<0> "),
        (r"\.\.\.+", r"\\ldots"),
        (r"^\$(?=[\d.,]+$)", "¤"),
        (r"\{([^{}]+)\\over\b([^{}]+)\}", r"\\frac{\1}{\2}"),
    )
]
_STRICT_LATE = [
    # The space keeps "15 or 120" from reading as 15,120.
    ("", re.compile(r"(?:, ?)?(?: (?:and|or) |`(?:and|or)\b|[或、])|, ?,"), ", "),
    (".", re.compile(r"(?<!\d)\.(?=\d)"), "0."),
    *(rule for rule in _LATE if rule[0] == "circ"),
]


def normalise(text: str, *, strict: bool = False) -> str:
    """`text` in its normal spelling. The caller limits its length.

    `strict` is for an answer from which a label will be computed. It leaves alone whatever takes a guess to read,
    such as `0.666...`, `100~200` and `2\\mathbf{i}`, so that it is refused later.
    """
    if text.isascii() and text.isdigit():
        return text
    spellings = _STRICT_SPELLINGS if strict else _SPELLINGS
    text = _unescaped(" ".join(text.split()))
    if not text.isascii():
        if strict:
            text = re.sub("[①-⑳]", r"(\g<0>)", text).replace("，", ", ")
            text = re.sub("[¼-¾⅐-⅞]", lambda match: " " + unicodedata.normalize("NFKC", match[0]), text)
        text = _SCRIPTS.sub(_script, text)
        text = unicodedata.normalize("NFKC", "".join([spellings.get(c, c) if c > "~" else c for c in text]))
        text = text if strict else in_english(text)
    for pattern, replacement in _STRICT_EARLY if strict else _EARLY:
        text = pattern.sub(replacement, text)
    text = _TOKEN.sub((lambda token: spellings.get(token[0], token[0])) if strict else _respell, text)
    text = _brace_arguments(" ".join(_unstyle(text, strict).split()))
    for trigger, pattern, rewrite in _STRICT_LATE if strict else _LATE:
        if trigger in text:
            text = pattern.sub(rewrite, text)
    text = " ".join(text.split())
    return text if text.endswith("...") else text.rstrip(".,; ")


def join_thousands(text: str) -> str:
    """Take the commas out of `1,200`, but not out of the pair `(1,200)`."""
    if "," not in text:
        return text
    spaced = ", " in text

    def join(match: re.Match[str]) -> str:
        before = text[: match.start()]
        inside = sum(map(before.count, ("(", "[", "\\{"))) > sum(map(before.count, (")", "]", "\\}")))
        return match[0] if inside and not spaced and ",0" not in match[0] else match[0].replace(",", "")

    return GROUPED.sub(join, text)


def squeeze(text: str) -> str:
    """`text` without white space, except where it separates two numbers or ends a command."""
    return re.sub(r"(\\[A-Za-z]+ (?=[A-Za-z])|\d (?=\d))| ", r"\1", " ".join(text.split()))


def depths(text: str) -> list[int]:
    """How many brackets are open before each character, and at the end. Kinds need not match, as in `(0, 1]`."""
    result, depth = [0], 0
    for bracket in _BRACKET.finditer(text):
        result += [depth] * (bracket.start() + 1 - len(result))
        depth = depth + 1 if bracket[0] in ("(", "[", "{", "\\begin") else max(depth - 1, 0)
    return result + [depth] * (len(text) + 1 - len(result))


def split(text: str, separator: re.Pattern[str]) -> tuple[list[str], list[str]]:
    """The pieces of `text` between the separators that stand outside all brackets, and those separators."""
    matches = list(separator.finditer(text))
    depth = depths(text) if matches else []
    pieces, separators, start = [], [], 0
    for match in matches:
        if depth[match.start()] == 0:
            pieces.append(text[start : match.start()].strip())
            separators.append(match[0].strip())
            start = match.end()
    return [*pieces, text[start:].strip()], separators


def _unescaped(text: str) -> str:
    """Halve the backslashes of a text that was escaped once too often. Every run of them then has an even length."""
    while _ESCAPED.search(text) and not any(len(run) % 2 for run in _BACKSLASHES.findall(text)):
        text = text.replace("\\\\", "\\")
    return text


def _respell(match: re.Match[str]) -> str:
    spelling = _SPELLINGS.get(match[0], match[0])
    # Dropping the `\!` of `\pi\!r` must not make the command `\pir`.
    follows_letter = match.start() and match.string[match.start() - 1].isalpha()
    return " " if not spelling and follows_letter else spelling


def _script(match: re.Match[str]) -> str:
    plain = unicodedata.normalize("NFKC", match[0])
    if match[3]:
        return "\\frac{" + plain.replace("⁄", "}{") + "}"
    return f"{'^' if match[1] else '_'}{{{plain}}}"


def _unstyle(text: str, strict: bool) -> str:
    while style := (_STRICT_STYLE if strict else _STYLE).search(text):
        end = closing_brace(text, style.end())
        if end is None:
            break
        content = text[style.end() : end]
        before, after = text[: style.start()], text[end + 1 :]
        if strict and not (before + after).strip(".,; "):
            content = content.strip()
        elif strict and not (style["text"] and re.fullmatch(r"i| ?%| ?,? ?(?:and|or) ?", content)):
            content = WORD + content  # whatever it holds: `\mathbf{i}` is a vector
        elif style["text"]:
            content = _WORD_IN_TEXT.sub(WORD, content)
        if before.endswith(("_", "^")):
            content = f"{{{content}}}"
        elif before[-1:].isalpha():
            before += " "
        text = before + content + (" " if content[-1:].isalpha() and after[:1].isalnum() else "") + after
    return text


def _brace_arguments(text: str) -> str:
    """`\\frac12` as `\\frac{1}{2}`."""
    for command in reversed(list(_TWO_ARGUMENTS.finditer(text))):
        position = command.end()
        arguments: list[str] = []
        while len(arguments) < 2 and (argument := _ARGUMENT.match(text, position)):
            if argument[1] != "{":
                arguments.append(argument[1])
                position = argument.end()
            elif (end := closing_brace(text, argument.end())) is not None:
                arguments.append(text[argument.end() : end])
                position = end + 1
            else:
                break
        if len(arguments) == 2:
            text = f"{text[: command.end()]}{{{arguments[0]}}}{{{arguments[1]}}}{text[position:]}"
    return text
