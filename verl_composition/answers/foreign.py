"""Translates common Chinese and Russian words in answers. Other words stay, since they may change the meaning."""

import re

_AFTER_A_NUMBER = {
    "km": "千米 公里 км",
    "m": "米 м метр метра метров",
    "dm": "分米 дм",
    "cm": "厘米 см",
    "mm": "毫米 мм",
    "kg": "千克 公斤 кг",
    "g": "克 г",
    "tons": "吨 т",
    "L": "升 л",
    "mL": "毫升 мл",
    "hours": "小时 ч час часа часов",
    "minutes": "分钟 мин минут минуты",
    "seconds": "秒 сек секунд секунды",
    "days": "天 день дня дней",
    "weeks": "周",
    "months": "个月",
    "years": "年 岁 год года лет",
    "degrees": "度 градус градуса градусов",
    "yuan": "元",
    "roubles": "руб рубль рубля рублей",
    "people": "人 名 человек человека",
    "times": "次 倍 раз раза",
    "units": "个 只 本 条 张 件 种 棵 辆 块 支 台 页 道 场 盒 箱 袋 瓶 朵 根 颗 枚 份 位 头 套 шт штук",
}
_UNITS = {word: english for english, words in _AFTER_A_NUMBER.items() for word in words.split()}
_PREFIXES = {"平方": "square ", "立方": "cubic ", "每": "per "}
_OTHERS = {"或": "or", "或者": "or", "или": "or", "和": "and", "且": "and", "и": "and"}
_OTHERS |= {"是": "yes", "正确": "yes", "да": "yes", "否": "no", "错误": "no", "нет": "no"}
_WORD = re.compile("[\u4e00-\u9fff]+|[А-яё]+")
_NOUN_IN_BRACKETS = re.compile(r"(?<=[\d})]) ?(?:\\text\{ ?)?\((?:\\text\{)?((?:[^\W\d_]| )+)\}?\)\}?(?=$|[,;.])")
_CHANGES_THE_CLAIM = re.compile("[十百千万亿萬億半分负或不约多少以]|тыс|мил|млн|млрд|или|не |mil")


def in_english(text: str) -> str:
    text = _WORD.sub(_translation, text).replace("、", ", ")
    return _NOUN_IN_BRACKETS.sub(_without_noun, text)


def _without_noun(match: re.Match[str]) -> str:
    """A foreign word in brackets after a number names what is counted. Greek letters are commands by now."""
    stays = match[1].isascii() or _CHANGES_THE_CLAIM.search(match[1]) or match[0].count("{") != match[0].count("}")
    return match[0] if stays else ""


def _translation(match: re.Match[str]) -> str:
    word = match[0].lower()
    prefix = next((prefix for prefix in _PREFIXES if word.startswith(prefix)), "")
    if unit := _UNITS.get(word.removeprefix(prefix)):
        return rf"\text{{ {_PREFIXES.get(prefix, '')}{unit}}}"
    return rf"\text{{ {_OTHERS[word]} }}" if word in _OTHERS else match[0]
