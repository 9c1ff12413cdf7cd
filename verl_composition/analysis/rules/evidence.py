"""Looks for positive evidence that a row is a quantitative problem with a mathematical answer.

The other rules assume that they read such a problem. Given trivia or a word puzzle, they would hide a number that is
no datum, so a row without this evidence is not composed.
"""

import re

from verl_composition.analysis import keywords
from verl_composition.analysis.rules.sentences import SHOWN_TEXT, sentences
from verl_composition.answers.exact import Undecided
from verl_composition.answers.latex import normalise
from verl_composition.answers.numbers import CARDINALS, cardinal
from verl_composition.answers.strict import evaluate
from verl_composition.chains.text import dollars_are_money, letters_in_use, numbers_in

ENOUGH, STRONG = 2, 3
"""The evidence that any row needs, and the evidence that it needs in a source where many rows have too little."""

_FORMULA = re.compile(
    r"[-\\√π∠△∑∫≤≥=<>^×÷+*/!](?:(?<=\\)(?:[(\[]|[dt]?frac|sqrt|begin|times|cdot|pi|sum|int|log|sin|cos)|(?<=[√π∠△∑∫≤≥])"
    r"|(?:(?<=[\w)][=<>^×÷])|(?<=[\w)] [=<>^×÷])) ?[-\d(]|(?:(?<=[\d)][+*])|(?<=[\d)] [+*])) ?[\d(]"
    r"|(?<=[\d)] [-/]) [\d(]|(?<=\d!))"
)
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_YEAR = re.compile(r"(?<![\d.,$])(?:1[0-9]|20)\d\d(?![\d%]|[.,]\d)")
# A year, an ordinal and a number after a name ("Apollo 13", "season 4") identify something, and measure nothing.
_NAMING = re.compile(
    rf"(?<![\d.,$])(?:1[5-9]|20)\d\d(?:[-–/]\d+)?(?![\d%]|[.,]\d)|\d+(?:st|nd|rd|th)\b|\d+ (?:{_MONTHS})|[#第]\d+"
    r"|(?<=[a-z,] )[A-Z][A-Za-z]*[- ]?\d+(?![\d%]|[.,/]\d| (?:more|less|times|dollars))"
    r"|\b(?:season|episode|chapter|volume|part|series|no\.) \d+"
)
_NUMERAL = re.compile(r"[\d½-¾⅐-⅞二两三四五六七八九十百千万半][\d二三四五六七八九十百千万]*(?:[.,]\d+)*")
_WORD = re.compile(r"[^\W\d]+")
_NUMBER_WORDS = {*CARDINALS, "half", "twice", "double", "triple", "quarter", "third", "dozen", "hundred"}
_NUMBER_WORDS -= {"one"}  # mostly a pronoun
_MATHEMATICS = keywords.stems(
    r"integer digit prime(?!_minister) divis divid factor(?!y|ie) multipl remainder fraction decimal numera "
    r"denominator reciprocal sum\b product\b quotient square cube root\b consecutive positive negative odd\b even\b "
    r"palindrom arithmetic geometric sequence equation polynomial function coefficient matri[xc] vector probabilit "
    r"expected random permut arrange ways distinct subset dice coin triang rectang quadrilateral polygon "
    r"\w+agon \w+hedr circle sphere cylind cone\b prism angle diagonal vert[ei][xc] edges radius diameter perimeter "
    r"circumference parallel perpendicular ratio\b percent median "
    r"整数 数字 位数 质数 因数 倍数 余数 分数 方程 函数 数列 概率 角形 方形 边形 方体 圆 周长 面积 体积"
)
_ARITHMETIC = keywords.stems(
    r"each every per\b total altogether together combined more less fewer left remain rest\b times plus minus add "
    r"subtract differen average mean\b equal same cost pay spend spent price value calculat comput area volume speed "
    r"mass energy second minute hour daily day week month inch feet foot met[er] gram pound cent dollar "
    r"每 共 剩 倍 平均 比"
)
_ENGLISH = re.compile(r"\b(?:the|a|of|and|with|about|your?)\b")
# A capital inside a sentence makes a name of a word, as in "the Three Sisters" or "Times Square".
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_ASKS_WHEN = re.compile(r"\b(?:wh(?:at|ich) (?:\w+ )?year|when (?:was|did|were|is))\b|哪一?年")

_TEXT_COMMAND = re.compile(r"\\(?:text[a-z]*|mbox|mathrm|mathbf|rm|left|right)\b|[{}$]")
_NOT_A_VALUE = re.compile(rf"[\"“]|'\w{{2}}|\b(?:{_MONTHS})\b|\d\s*\n\s*\d|^(?:\d\d? ){{3}}|^#")
_MATHEMATICAL_SIGN = re.compile(r"\\[A-Za-z]|[=<>^+*√π∞≤≥∅]|\w/[\w(]")
_OPENS_WITH_A_WORD = re.compile(r"\W*(?!sqrt|sin|cos|tan|log|exp)(?:[^\W\d]{3}|[一-鿿])")

_OPERATOR = re.compile(r"[\d)}] ?(?:[-+*×÷·^:]|\\(?:times|cdot|div))")
_ONLY_ARITHMETIC = re.compile(r"(?:[-+*/^:=(){}\[\].\d ]|\\frac)+")
_ASKS_A_VALUE = re.compile(
    r"how (?!can|could|do|would|might|to\b|should)|\b(?:what|which)(?! (?:\w+ )?(?:expression|equation|operat|signs))"
    r"|(?:find|determine|give|state)\b(?! (?:an? |one |how|the (?:\w+ )?(?:expression|equation|way)))"
    r"|compute|calcul(?!ation)|evaluat|simplif|solve for|solve:? \W|convert|round|\badd\b|subtract|double"
    r"|[lg]\w+est\b|least|m[ai][xn]imum"
    r"|__|\\_|\\q?quad|= ?[$?]|\b(?:is|are|be|equals?|to)\W*$|多少|几|求|计算|最[大小多少]|[为是于](?:\W|$)"
    r"|wie ?viel|berechne|bestimme|combien|quel|cu[aá][ln]|quant|скольк|найд|вычисл|いく|何|몇|얼마"
)


def weigh(text: str) -> int:
    """Count the signs that `text` asks for a quantity which follows from its own data. A formula alone is `STRONG`."""
    if ("$" in text and not dollars_are_money(text) and text.count("$") > text.count("\\$")) or _FORMULA.search(text):
        return STRONG
    own = SHOWN_TEXT.sub(" ", text)
    asks = keywords.asks(text) or _ASKS_A_VALUE.search(text.lower()) or not _ENGLISH.search(text)
    data = len(_NUMERAL.findall(_NAMING.sub(" ", own)))
    if asks and data >= STRONG:
        return STRONG
    lower = (unnamed := _NAME.sub(" ", own)).lower()
    data += sum(word in _NUMBER_WORDS for word in _WORD.findall(lower))
    is_arithmetic = bool(data and _ARITHMETIC.search(lower))
    if asks and data + is_arithmetic >= STRONG:
        return STRONG
    terms = len(set(_MATHEMATICS.findall(lower)))
    if not (asks or terms):
        return 0
    if terms and not data and _NUMERAL.search(own):
        data = 1  # the 2016 of "the divisors of 2016"
    signs = data + is_arithmetic + min(terms, ENOUGH)
    # Trivia is one question about something with a name. A problem names nothing, or states its facts first.
    return ENOUGH if signs == 1 and data and (unnamed == own or len(sentences(own.strip())) > 1) else signs


def has_mathematics(words: str) -> bool:
    """Whether `words` hold a number, a formula or a mathematical term."""
    words = _NAMING.sub(" ", words)
    return bool(keywords.has_number(words) or re.search(r"[$\\=]", words) or _MATHEMATICS.search(words))


def asks_for_an_unrelated_year(text: str, answer: str) -> bool:
    """A year can be worked out only from another year."""
    return bool(_YEAR.fullmatch(answer) and _ASKS_WHEN.search(text.lower()) and not _YEAR.search(text))


def is_mathematical(answer: str, text: str) -> bool:
    """Whether `answer` is a number, a formula, or a collection of these. A unit may follow."""
    if answer.isdigit():
        return True
    plain = _TEXT_COMMAND.sub("", answer).strip()
    if _NOT_A_VALUE.search(plain):
        return False
    if _MATHEMATICAL_SIGN.search(plain) or cardinal(plain.rstrip(".")) is not None:
        return True
    if any(map(str.isnumeric, plain)):
        return not _OPENS_WITH_A_WORD.match(plain)
    # Only letters are left, which must be the problem's own variables, as in `ab - c`.
    letters = set(filter(str.isalpha, plain.upper()))
    is_a_word = "\\text" in answer or re.search(r"[^\W\d]{4}", plain)
    return bool(letters) and not is_a_word and letters <= {*letters_in_use(text), "E", "I"}


def prints_its_answer(text: str, answer: str) -> bool:
    return answer.isascii() and answer.isdigit() and answer in text and int(answer) in numbers_in(text)


def asks_for_an_expression(text: str, answer: str) -> bool:
    """Recognise "make 179 from these numbers" or "factor 2016", where the reward would pay for a copied value.

    An answer that is printed in its problem, or is left as arithmetic, is sound only if a value is asked for.
    """
    if answer.isdigit():
        return prints_its_answer(text, answer) and not _ASKS_A_VALUE.search(text.lower())
    if not _OPERATOR.search(answer):
        return False
    sides = normalise(answer, strict=True).replace(" x ", "*")
    if not _ONLY_ARITHMETIC.fullmatch(sides):
        return False
    is_built = len(_OPERATOR.findall(sides)) > 1 and not _ASKS_A_VALUE.search(text.lower())
    return "=" in sides or is_built or _is_printed(sides, text)


def _is_printed(expression: str, text: str) -> bool:
    try:
        value = evaluate(expression).rational
    except Undecided:
        return False
    return value is not None and value > 2 and value in numbers_in(text)
