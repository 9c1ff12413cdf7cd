"""Word lists and patterns that tell what a sentence is about: the problem itself, or the form of the response."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from verl_composition.answers.numbers import CARDINALS


def _stems(words: str) -> re.Pattern[str]:
    """Match any of `words` at the start of a word, or anywhere in a script without spaces. `_` stands for a space."""
    either = "|".join(words.split()).replace("_", " ")
    return re.compile(rf"(?:(?<![a-zà-ÿа-я\\])|(?=[\u3040-\ud7a3]))(?:{either})", re.IGNORECASE)


CHAT_TOKEN = re.compile(
    r"(?:<\|(?:im_start|start_header_id)\|>|<start_of_turn>)\w*|<[|｜][\w▁]{3,40}[|｜]>"
    r"|\[/?INST\]|<</?SYS>>|^<s>|</s>|<end_of_turn>|<[be]os>"
)
FORMAT_MARKUP = re.compile(
    r"\\{1,2}(?:boxed|fbox)|####|```|/(?:no_)?think|\[/?[A-Z]{4,}\]|\[\[\w*\]\]|\{\s*\"\w+\"\s*:"
    r"|</?(?!su[bp]>|span>|div>|table>|strong>|sqrt>)[^\W\d]{3,}>|[\"'“`*]\s*(?:final )?answer(?: is)?\b",
    re.IGNORECASE,
)
"""Markup that says how to lay out a response, such as `\\boxed` or `<think>`. It is the same in any language."""

ABOUT_THE_RESPONSE = _stems(
    r"answer solution solv(?:e|ing)_(?:it|this) reason think thought step explain explanation justif respon reply "
    r"show_(?:all_)?(?:your|the)_work assistant expert tutor please careful concise brief verify double-check format "
    r"problem question task exercise instruction user words output only_the "
    r"antwort lösung schritt aufgabe frage denk répon raisonn étape réfléch problème respuesta resposta risposta "
    r"paso_a passo razon raciocín ragion piens pregunta ответ решени рассужд шаг задач вопрос "
    r"答 推理 思考 逐步 一步 步骤 问题 题目 問題 ステップ 답 단계 문제"
)
CHANGES_THE_ANSWER = _stems(
    r"round nearest decimal_(?:place|digit|point) significant truncat accurate_to correct_to mod\b modulo remainder "
    r"(?:sum|product|square)_of_ of_digits multipl[yi] divid subtract (?<!not_)add\b double_(?!check) times_\d "
    r"in_terms_of percent(?:age)?\b in_base\b "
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
STATES_A_CONDITION = _stems(
    r"assum suppos let_(?!us) ignor neglect treat unless order_(?!to) distinct "
    r"angenommen vernachlässig néglige supon предполож пренебр 假设 已知 忽略 不计 無視"
)
NAMES_A_FORM = _stems(
    r"if\b fraction simplest lowest_terms exact(?!ly) in_the_form notation "
    r"as_an?_(?:integer|whole|decimal|mixed|ordered|ratio|list|interval|power) separated letter 分数"
)
ASKS = _stems(
    r"find\b compute calcul(?!ator|atrice) determin evaluate simplify solve\b factor expand convert count\b "
    r"differentiate integrate how_ what_ which_ berechne bestimme löse\b vereinfache trouve détermine résou halla "
    r"encuentr resuelv encontre найд вычисл определ реши(?:те)?\b 求 计算 化简 多少 几 計算 구하"
)
A_WHOLE_PROBLEM = _stems(r"problem question task exercise aufgabe frage problème pregunta задач вопрос 题 問題 문제")
_AN_ASIDE = _stems(r"e\.g for_(?:example|instance) example z\.\s?b 例如 \d+_(?:words|tokens|sentences|lines|steps)")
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
