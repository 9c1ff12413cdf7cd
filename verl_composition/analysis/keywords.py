"""Word lists and patterns that tell what a sentence is about: the problem itself, or the form of the response."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from verl_composition.analysis.patterns import Cued
from verl_composition.answers.numbers import CARDINALS


def stems(words: str) -> re.Pattern[str]:
    """Match any of `words` at the start of a word, or anywhere in a script without spaces. `_` stands for a space."""
    either = "|".join(words.split()).replace("_", " ")
    return re.compile(rf"(?:(?<![a-zà-ÿа-я\\])|(?=[\u3040-\ud7a3]))(?:{either})", re.IGNORECASE)


CHAT_TOKEN = re.compile(
    r"(?:<\|(?:im_start|start_header_id)\|>|<start_of_turn>)\w*|<[|｜][\w▁]{3,40}[|｜]>"
    r"|\[/?INST\]|<</?SYS>>|^<s>|</s>|<end_of_turn>|<[be]os>"
)
FORMAT_MARKUP = Cued(
    r"\\{1,2}(?:boxed|fbox)|####|```|/(?:no_)?think|\[/?[A-Z]{4,}\]|\[\[\w*\]\]|\{\s*\"\w+\"\s*:"
    r"|</?(?!su[bp]>|span>|div>|table>|strong>|sqrt>)[^\W\d]{3,}>|[\"'“`*]\s*(?:final )?answer(?: is)?\b",
    re.IGNORECASE,
)
"""Markup that says how to lay out a response, such as `\\boxed` or `<think>`. It is the same in any language."""

ABOUT_THE_RESPONSE = stems(
    r"answer solution solv(?:e|ing)_(?:it|this) reason think thought step explain explanation justif respon reply "
    r"show_(?:all_)?(?:your|the)_work assistant expert tutor please careful concise brief verify double-check format "
    r"problem question task exercise instruction user words output only_the "
    r"antwort lösung schritt aufgabe frage denk répon raisonn étape réfléch problème respuesta resposta risposta "
    r"paso_a passo razon raciocín ragion piens pregunta ответ решени рассужд шаг задач вопрос "
    r"答 推理 思考 逐步 一步 步骤 问题 题目 問題 ステップ 답 단계 문제"
)
CHANGES_THE_ANSWER = stems(
    r"round nearest decimal_(?:place|digit|point) significant truncat accurate_to correct_to mod\b modulo remainder "
    r"(?:sum|product|square)_of_ of_digits multipl[yi] divid subtract (?<!not_)add\b double_(?!check) times_\d "
    r"in_terms_of percent(?:age)?\b in_base\b "
    r"digit revers backward twice half halve negat(?:e|ion) opposite absolute reciprocal inverse squared cubed roman "
    r"plus\b minus\b increase decrease units?_of numerator denominator letters vowel (?:answer|result)['’]s "
    r"(?<!end_)(?<!line_)(?<!form_)(?<!format_)of_(?:the|your)_(?:final_)?(?:answer|result) "
    r"ziffer chiffre dígito cifra цифр [个十末]位 位数 倒 相反 倍 绝对值 "
    r"(?:auf|ab|ge)?runde nachkomma dezimalstell arrondi décimale redonde decimales arredond arrotond decimali "
    r"округл знак\w+_после 四舍五入 四捨五入 保留 精确到 取整 余数 小数 单位 単位 为单位 반올림 소수점"
)
IN_A_UNIT = re.compile(
    r"\b(?:in|en|em|в) (?:\w+ )?[$\\(]*(?:(?:kilo|[cz]enti|centí|milli)?(?:m[eè]t(?:er|re|ro)|gram|lit(?:er|re))"
    r"|cent(?:s|imes|avos)?\b|dollar|euro|pound|pence|inch|feet|yard|mile|ounce|gallon|second|se[kg]und|minut|hour"
    r"|stunde|heure|hora|day|week|month|year|degree|grad|radian|kelvin|joule|newton|watt|volt|mole|thousand|million"
    r"|dozen|binary|SI\b|(?:[ckm]m|kg|ml|mph)\b|(?:кило|санти)?(?:метр|грамм)|рубл|минут|час|градус)|\d ?%",
    re.IGNORECASE,
)
STATES_A_CONDITION = stems(
    r"assum suppos let_(?!us) ignor neglect treat unless order_(?!to) distinct "
    r"angenommen vernachlässig néglige supon предполож пренебр 假设 已知 忽略 不计 無視"
)
NAMES_A_FORM = stems(
    r"if\b fraction simplest lowest_terms exact(?!ly) in_the_form notation "
    r"as_an?_(?:integer|whole|decimal|mixed|ordered|ratio|list|interval|power) separated letter 分数"
)
ASKS = stems(
    r"find\b compute calcul(?!ator|atrice) determin evaluate simplify solve\b factor expand convert count\b "
    r"differentiate integrate how_ what_ which_ berechne bestimme löse\b vereinfache trouve détermine résou halla "
    r"encuentr resuelv encontre найд вычисл определ реши(?:те)?\b 求 计算 化简 多少 几 計算 구하"
)
THE_RESULT = stems(r"answer result")
# All the words that a sentence needs in order to say how to respond. Any other word may be a part of the task.
_RESPONSE_VOCABULARY = """
a an the this that these those it its i me my we us our you your yourself they their he she his her one some any all
each every both no not nothing none else other only just also and or but so then than as if when where which what how
who whether while once of in on at to by for with within without inside into between from after before about through
out up down above below here there is are be been being was will would shall should must may can could do does done
don have has had let s t ll re m e g etc please thank always never now first next last final finally very again well
answer result solution solve respond response reply output conclusion conclude reason reasoning rationale think thought
thinking step explain explanation justify justification work working process show derivation derive analyze analyse
analysis approach method logic logical chain mind internal monologue reflect verify check double review consider read
understand follow following given give write written put place provide present state return print report enclose wrap
box boxed mark end finish close begin start use include contain keep make sure ensure remember note try need want ask
help helpful go get take break plan arrive reach find clear careful concise brief short detail detailed thorough
complete correct accurate precise rigorous systematic efficient direct plain simple good best unsure extra additional
further full proper neat long hard deep breath slow format form line tag text word sentence paragraph latex markdown
english json own separate single new numeric numerical value number exact exacting way manner paper calculator tool
problem question task exercise instruction rule math maths mathematics mathematical arithmetic physics science
competition user assistant ai tutor teacher pupil student expert mathematician solver conversation
set lie most respectively
"""
_RESPONSE_WORDS = frozenset(
    form
    for word in _RESPONSE_VOCABULARY.split()
    for stem in (word, word.removesuffix("e"), re.sub("y$", "i", word))
    for form in (word, *(stem + ending for ending in ("s", "es", "ed", "ing", "ly") if len(word) > 2))
)
A_WHOLE_PROBLEM = stems(r"problem question task exercise aufgabe frage problème pregunta задач вопрос 题 問題 문제")
_AN_ASIDE = stems(r"e\.g for_(?:example|instance) example z\.\s?b 例如 \d+_(?:words|tokens|sentences|lines|steps)")
_QUANTITY = re.compile(r"\d|\$[^$]+\$|\\[(\[]|=")
_ITEM_NUMBER = re.compile(r"\s*(?:step )?\(?\d[.):]\s", re.IGNORECASE)
_NUMBER = re.compile(
    rf"\d|[零二两三四五六七八九十百千万½-¾⅐-⅞²³]|\b(?:{'|'.join(CARDINALS)}|hundred|thousand|dozen|half|twice)\b",
    re.IGNORECASE,
)
_COMMON = {
    *("each", "with", "that", "this", "then", "than", "your", "from", "have", "does", "what", "many", "ther"),
    *("numb", "valu", "resu", "fina", "answ", "give", "find", "solv", "foll", "only", "expr", "writ"),
}


def mostly(test: Callable[[Any], object], items: Sequence[Any], share: float = 0.5, least: int = 1) -> bool:
    """Whether there are at `least` so many `items`, and more than this `share` of them pass the `test`."""
    return len(items) >= least and sum(bool(test(item)) for item in items) > share * len(items)


def asks(text: str) -> bool:
    return "?" in text or "？" in text or ASKS.search(text) is not None


def response_share(sentence: str) -> float:
    """The share of the words in `sentence` that are English words for saying how to respond."""
    words = re.findall(r"[^\W\d_]+", FORMAT_MARKUP.sub(" ", re.sub(r'"[^"]*"', " ", sentence)).casefold())
    return sum(word in _RESPONSE_WORDS for word in words) / len(words) if words else 1


def has_number(text: str) -> bool:
    return _NUMBER.search(text) is not None


def gives_a_quantity(sentence: str) -> bool:
    """Whether the sentence has a quantity. Item numbers, examples and limits on length do not count."""
    item = _ITEM_NUMBER.match(sentence)
    return not _AN_ASIDE.search(sentence) and _QUANTITY.search(sentence, item.end() if item else 0) is not None


def content_words(text: str) -> set[str]:
    """The stems of the longer words, and pairs of ideographs. Texts that share some are about the same subject."""
    words = re.findall(r"(?<![\\\w])[^\W\d\u3040-\u9fff]{4}", text.casefold())
    return {*words, *re.findall(r"(?=([\u4e00-\u9fff]{2}))", text)} - _COMMON
