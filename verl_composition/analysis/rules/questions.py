"""Recognises a problem that asks several questions, of which its label answers only one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, pairwise

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules.choices import options_start
from verl_composition.analysis.rules.sentences import sentences
from verl_composition.chains.text import letters_in_use

_LINE_BREAK = Cued(r"<br ?/?>|</?p>|\\newline")
_BULLET = Cued(r"\\item\b(?!\[)|<li>")
_TYPOGRAPHY = re.compile(r"\\\\?(?:left|right|q?quad|text[a-z]{0,2}|math(?:rm|bf)|bf|[()\[\] ])|\$|\*|\{|\}")
_SEQUENCES = ("1 2 3 4", "a b c d", "A B C D", "i ii iii iv", "I II III IV", "Ⅰ Ⅱ Ⅲ Ⅳ", "ⅰ ⅱ ⅲ ⅳ", "① ② ③ ④", "⑴ ⑵ ⑶ ⑷")
_POSITIONS = {label: (labels, index) for labels in _SEQUENCES for index, label in enumerate(labels.split())}
_POSITIONS |= {label: ("一", index) for index, label in enumerate("一二三四")}
_LABEL = "|".join(sorted(_POSITIONS, key=len, reverse=True))
_MARKER = re.compile(
    rf"(?<![A-Za-z0-9_^)'′])[(（] ?(?P<bracketed>{_LABEL}) ?[)）]"
    rf"|(?:^|(?<=[.?:;。？：；])[ ]|(?<=[。？：；]))[ ]{{0,8}}(?:- )?(?P<bare>{_LABEL}) ?(?:[)）、．]|[.:](?!\d))"
    rf"|(?:Part|Question|Task|\bQ|问题) ?(?P<named>{_LABEL}) ?[.:：)]|(?P<circled>[①-④⑴-⑷])",
    re.MULTILINE,
)
_SECOND_LABEL = re.compile(r"[2bBiIⅡⅱ二②⑵](?: ?[)）、．.:：]|(?<=[②⑵]))")  # a quick test that most problems fail
_VERBS = (
    "find|compute|calculate|determine|evaluate|solve|simplify|express|write|prove|show|explain|estimate|verify|judge"
    "|discuss|derive|factor|factorize|convert|identify|list|sketch|give|state|describe|compare|analyze|complete|answer"
    "|work out|obtain|deduce"
)
_BLANK = r"(?:\\?_){3}(?!\\?_)"
_ASKS = re.compile(
    rf"[?？]|{_BLANK}|(?:^|[.,:;)\n]|\b(?:and|then|hence|please))\s{{0,3}}(?:{_VERBS}|what|how)\b"
    r"|(?<![要需])求|计算|化简|证明|判断|写出|多少",
    re.IGNORECASE,
)
# "Find:" or "What is it if" makes a question of every item, unless the items are said to hold together.
_INTRODUCES = re.compile(rf"\b(?:{_VERBS}|what|how)\b|(?<![要需])求|计算|化简|解[方不下答]|回答|多少", re.IGNORECASE)
_TOGETHER = re.compile(
    r"\b(?:(?:such|so|true) that|for which|satisf\w+|meets?|conditions?|propert\w+|statements?|propositions?|rules?"
    r"|constraints"
    r"|subject to|system|simultaneous\w*|both|all of|of (?:the following|these))\b|=.*=|满足|条件|使|方程组|正确"
)
_JOINS = re.compile(r"\W*(?:and|or|to|和|与)?\W*")  # "with (a) and (b)" only names the items
_SEPARATELY = re.compile(
    r"\beach of\b|respectively|separately|(?:values?|results?) of the following|following expr|分别|各"
)
_TWO_BLANKS = re.compile(rf"{_BLANK}[^_]{{0,200}}?(?:[,;.，；。]|\band\b).{{0,200}}?{_BLANK}", re.DOTALL)

_QUOTED = Cued(r"[\"“][^\"“”]{0,300}[\"”]|``[^`']{0,300}''")
_QUESTION = Cued(
    r"(?:^|, |\b(?:also|then|please) )(?:find|compute|calculate|determine)\b"
    r"|\b(?:what|how|which|who)\b[^?]{0,400}\?|(?<![要需])求|(?:多少|几|什么|哪)[^？?]{0,40}[？?]"
)
_ASKING_SIGNS = ("?", "？", "find", "compute", "calculate", "determine", "求")  # each `_QUESTION` has one
_TWO_IN_ONE = Cued(
    r"\b(?:what|how (?:many|much))\b[^?]{0,200}\band (?:what|how (?:many|much))\b[^?]{0,200}\?|求[^。]{0,100}[并再]求"
)
_AND_ASKS = re.compile(r", and (?=(?:find|compute|calculate|determine) the )")
_TWO_THINGS = Cued(
    r"\b(?:find|compute|calculate|determine|what are) (?:the|its) [a-z]+(?: values?)? and (?:the |its )?[a-z]{3}"
    r"|求[^。]{0,40}最[大小]值[和与及]最[大小]值(?![之的])"
)
_SEVERAL_VALUES = re.compile(r"[,;，；、]|and|\\pm|\\quad")
# The later question asks for the same thing in other words, or for a number made from the earlier one's answer.
_RESTATES = re.compile(
    r"other words|that is\W|i\.e\.|equivalently|namely|precisely|specifically|another way|your (?:final )?answer"
    r"|the (?:answer|result|form)\b|(?:written|expressed|write \w+|express \w+) (?:as|in)\b|lowest terms|simplest"
    r"|relatively prime|coprime|即|也就是|换句话|最简|互质|形式|表示[为成]"
)
_REFERS_BACK = re.compile(r"\b(?:this|these|those|their|its?|them|such|then|that \w+\W*$)\b|[它这该]|^[(（]")
_ADDS = re.compile(r"^(?:and|also|additionally|furthermore|in addition)\b|\balso (?:find|compute|calculate|determine)")
# "What is p + q?", where the letters only name the parts of the answer.
_OF_LETTERS = re.compile(
    r"(?:is|find|compute|calculate|determine|of|求) ?(?:\$|\\\()? ?(?:\d*[a-z] ?[-+] ?\d*[a-z]\b"
    r"|\\frac\{[a-z]+\}\{[a-z]+\})"
)
_WORD = re.compile(r"\b(?!what|many|much|does|there|have|will|total)[a-z]{4,}|\b[b-z]\b|\d+|[一-鿿]|\\[a-z]+")


def has_several_questions(text: str, answer: str) -> bool:
    numbers = count(1)
    numbered = _BULLET.sub(lambda _: f"\n({next(numbers)})", _LINE_BREAK.sub("\n", text))
    plain = _TYPOGRAPHY.sub("", numbered)
    return any(_are_questions(plain, markers) for markers in _lists(plain)) or _asks_twice(text, answer)


def _lists(text: str) -> Iterator[list[re.Match[str]]]:
    """The markers of each list that counts up from its first label, in one style."""
    lists: dict[tuple[str, str], list[re.Match[str]]] = defaultdict(list)
    for marker in _MARKER.finditer(text) if _SECOND_LABEL.search(text) else ():
        assert marker.lastgroup
        labels, index = _POSITIONS[marker[marker.lastgroup]]
        found = lists[marker.lastgroup, labels]
        if index == 0 and len(found) > 1:
            yield found[:]  # the conditions may be numbered, and then the questions
            found.clear()
        if index == len(found):
            found.append(marker)
    yield from (found for found in lists.values() if len(found) > 1)


def _are_questions(text: str, markers: list[re.Match[str]]) -> bool:
    """Whether the items are questions. A list of conditions ends with the question, so its last item cannot decide."""
    items = [text[one.end() : following.start()] for one, following in pairwise(markers)]
    if _JOINS.fullmatch(items[0]):
        return False
    last = text[markers[-1].end() :]
    if any(_ASKS.search(item) for item in items) and (_ASKS.search(last) or _ASKS.match(items[0])):
        return True
    if options_start(text) is not None:
        return False
    opening = sentences(text[: markers[0].start()].rstrip())[-1].lower()
    closing = last.strip().partition("\n")[2] or "".join(sentences(last)[1:])
    if not (verb := _INTRODUCES.search(opening)):
        return not (closing.strip() or _INTRODUCES.search(text) or _ASKS.search(text) or _TOGETHER.search(opening))
    if _ASKS.search(closing):
        return False  # the question comes after the list
    return bool(_SEPARATELY.search(opening)) or not _TOGETHER.search(opening, verb.end())


def _asks_twice(text: str, answer: str) -> bool:
    lower = _QUOTED.sub("", text.lower())
    if _TWO_IN_ONE.search(lower) or ("_" in lower and _TWO_BLANKS.search(lower)):
        return True
    if sum(map(lower.count, _ASKING_SIGNS)) < 2 and not _TWO_THINGS.search(lower):
        return False
    parts = [sentence.strip() for whole in sentences(lower) for sentence in _AND_ASKS.split(whole) if sentence]
    asking = [index for index, sentence in enumerate(parts) if _QUESTION.search(sentence)]
    if asking and _TWO_THINGS.search(parts[asking[-1]]) and not _SEVERAL_VALUES.search(answer):
        return True
    return any(
        _is_another(" ".join(parts[:one]), parts[one], parts[one + 1 : other + 1]) for one, other in pairwise(asking)
    )


def _is_another(story: str, first: str, following: list[str]) -> bool:
    """Whether `following` ends in a new question, and not in one that restates `first` or builds on it."""
    second = following[-1]
    if _ADDS.search(second):
        return True
    if _RESTATES.search(" ".join(following)) or set(_WORD.findall(second)) <= set(_WORD.findall(first)):
        return False
    letters = set(letters_in_use(second)) - {"A", "I"}
    names_the_answer = _OF_LETTERS.search(second) or (letters and letters <= set(letters_in_use(first)))
    if names_the_answer and letters.isdisjoint(letters_in_use(story)):
        return False
    builds_on_it = set(_REFERS_BACK.findall(second)) - set(_REFERS_BACK.findall(first))
    return (first[-1] in "?？" and second[-1] in "?？") or not builds_on_it
