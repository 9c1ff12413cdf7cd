"""Reads the words after a number: a unit, a name for what is counted, or something that changes the claim."""

import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

from verl_composition.answers.latex import WORD
from verl_composition.answers.numbers import CARDINALS, SCALES

HEDGES = re.compile(
    r"\b(?:maybe|perhaps|possibl[ey]|probably|likely|either|unless|otherwise|alternatively|guess|think|unsure|not)\b",
    re.IGNORECASE,
)
_CHANGES_THE_CLAIM = re.compile(
    "|".join(CARDINALS) + r"|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth)s"
    r"|(?:hundred|thousand|million)ths?|tens|half|halves|plus|minus|negative|factorial|root|power|doubled?|tripled?|twice"
    r"|divided|multiplied|mod|modulo|than|least|most|over|under|above|below|if|but|except|no|nor|or|and|to|is|isn|wrong"
    r"|incorrect|etc|onwards?|upwards?|max|k|bn|[nxyz]"
    r"|lakhs?|crores?|grand|mil|mille|mila|mio|tausend|(?:qu|s)[a-z]+illions?|m[ií]l+[ih]?[oa][nre][a-z]*|oder|ou"
)
_SCALES = {"dozen": 12} | SCALES
_PREFIXES = {"p": -12, "n": -9, "u": -6, "m": -3, "c": -2, "d": -1, "": 0, "k": 3, "M": 6, "G": 9}
_PREFIX_NAMES = {"nano": "n", "micro": "u", "milli": "m", "centi": "c", "deci": "d", "": "", "kilo": "k", "mega": "M"}
# Symbol: names. Derived units are not reduced to base units, so 1 J is not 1 N m.
_METRIC = {
    "m": "meter metre",
    "g": "gram",
    "s": "second sec",
    "L": "liter litre",
    "J": "joule",
    "N": "newton",
    "W": "watt",
    "V": "volt",
    "A": "ampere amp",
    "K": "kelvin",
    "Hz": "hertz",
    "Pa": "pascal",
    "eV": "electronvolt",
    "mol": "mole",
    "cal": "calorie",
    "ohm": "ohm",
}
_OTHERS = {
    "inch inches in": ("m", "0.0254"),
    "foot feet ft": ("m", "0.3048"),
    "yard yd": ("m", "0.9144"),
    "mile mi": ("m", "1609.344"),
    "angstrom": ("m", "1e-10"),
    "pound lb": ("g", "453.59237"),
    "ounce oz": ("g", "28.349523125"),
    "ml": ("L", "0.001"),
    "l": ("L", "1"),
    "gallon gal": ("gallon", "1"),
    "minute min": ("s", "60"),
    "hour hr h": ("s", "3600"),
    "day": ("s", "86400"),
    "week": ("s", "604800"),
    "month": ("month", "1"),
    "year yr": ("month", "12"),
    "dollar usd ¤": ("dollar", "1"),
    "cent ¢": ("dollar", "0.01"),
    "degree deg °": ("degree", "1"),
    "radian rad": ("radian", "1"),
    "percent pct %": ("percent", "1"),
}
_SYMBOLS = {p + base: (base, Fraction(10) ** power) for base in _METRIC for p, power in _PREFIXES.items()}
_NAMES = {name: (base, Fraction(size)) for names, (base, size) in _OTHERS.items() for name in names.split()} | {
    prefix + name: _SYMBOLS[p + base]
    for base, names in _METRIC.items()
    for name in names.split()
    for prefix, p in _PREFIX_NAMES.items()
}


def _spelt_out(symbol: str) -> str:
    meaning = _SYMBOLS.get(symbol) or _NAMES.get(symbol.lower()) or _NAMES[symbol.removesuffix("s")]
    name = max((name for name in _NAMES if _NAMES[name] == meaning), key=len)
    return "feet" if name == "foot" else name if name.endswith(("s", "z")) else f"{name}s"


_USUAL_SYMBOLS = (
    "mm cm m km nm in ft yd mi mg g kg lb lbs oz ml mL L s ms sec min h hr hrs yr USD rad N kN J kJ W kW V kV A mA K "
    "Hz kHz MHz Pa kPa eV mol ohm"
)
UNIT_NAMES = {symbol: _spelt_out(symbol) for symbol in _USUAL_SYMBOLS.split()}
"""The symbols that are safe to take for units when a label depends on it, with the words for them in a prompt."""
UNIT_NAMES |= {"mph": "miles per hour", "C": "coulombs", "T": "teslas", "atm": "atmospheres"}
UNIT_NAMES |= {symbol: symbol for symbol in ("keV", "MeV", "GeV")}

_REWORDINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\mu ?`?(?=[A-Za-z])", "`u"),
        (r"(?:([kM]) ?)?\\Omega", r"\1ohm"),
        (r"\bmph\b", "mile/hour"),
        (r"\bkph\b", "km/hour"),
        (r"\bper `?cent\b", "percent"),
        (r"(?:°|`?degrees?) ?`?(?:(C)(?:elsius)?|(F)(?:ahrenheit)?)\b", r"° `\1\2"),
    )
]
_TOKEN = re.compile(r" ?(?:(`?)([A-Za-z]+|[°%¤¢])(?:\^\{(-?\d)\})?|([/*.()-]))")
_RATE = re.compile(r"/ ?[sh]\b|s\^\{-")
_MEASURED = re.compile(r"[-+]?[\d.]+(?: ?\* ?10\^\{[-+]?\d+\})?")
_POWERS = {"square": 2, "sq": 2, "cubic": 3, "cu": 3}
_FILLERS = frozenset(("unit", "of", "the", "a", "an", "total"))
_MAX_WORDS = 6  # More words than this after a number are a sentence, not a unit.


@dataclass(frozen=True, slots=True)
class Unit:
    dimensions: frozenset[tuple[str, int]] = frozenset()
    size: Fraction = Fraction(1)
    """In base units."""
    multiple: int = 1
    """The million of "5 million", which is part of the number and cannot be left out."""
    labels: frozenset[str] = frozenset()
    """Words that are no known unit, such as the apples of "5 apples"."""
    certain: bool = True
    """False if it may as well be a product of variables, as in `5m`."""

    def __repr__(self) -> str:
        # Keys for votes hold this, so it must not follow the order of a set, which differs between processes.
        return f"Unit{sorted(self.dimensions), self.size, self.multiple, sorted(self.labels), self.certain}"

    @property
    def percent(self) -> bool:
        return ("percent", 1) in self.dimensions

    def covers(self, other: "Unit") -> bool:
        """Whether this says the same as `other`, or less."""
        price_for_rate = self.dimensions == {("dollar", 1)} and self.size == 1 and self.dimensions < other.dimensions
        return self.labels <= other.labels and (self.dimensions in (frozenset(), other.dimensions) or price_for_rate)


def read_unit(text: str) -> Unit | None:
    """The unit that all of `text` spells, if any. `text` keeps the space that separates it from the number."""
    spaced = text.startswith((" ", "("))
    for pattern, replacement in _REWORDINGS:
        text = pattern.sub(replacement, text)
    tokens = _TOKEN.findall(text)
    if _TOKEN.sub("", text).strip() or HEDGES.search(text) or len(tokens) > 2 * _MAX_WORDS:
        return None
    words = [token[1] for token in tokens if token[1]]
    if not 0 < len(words) <= _MAX_WORDS or text.count("(") != text.count(")"):
        return None

    dimensions: Counter[str] = Counter()
    size, multiple, labels, certain = Fraction(1), 1, set(), True
    sign, pending, last = 1, 1, None
    for marked, word, exponent, punctuation in tokens:
        lower = word.lower()
        singular = lower.removesuffix("s") if len(lower) > 2 else lower
        known = _SYMBOLS.get(word) or _NAMES.get(lower) or _NAMES.get(singular)
        plain_word = is_english(word) or (lower in _FILLERS and len(words) > 2)
        if lower == "in" and words[-1] != word:  # "in total"
            continue
        if punctuation == "/" or lower == "per":
            sign = -1
        elif punctuation:
            continue
        elif lower in _POWERS and words[-1] != word:
            pending = _POWERS[lower]
        elif lower in ("squared", "cubed"):
            if last is None and words[0] == word:
                return None
            if last:
                more = sign * (1 if lower == "squared" else 2)
                dimensions[last[0]] += more
                size *= last[1] ** more
        elif singular in _SCALES and sign > 0:
            if exponent:
                return None
            multiple *= _SCALES[singular]
        elif known:
            power = sign * pending * int(exponent or 1)
            dimensions[known[0]] += power
            size, pending, last = size * known[1] ** power, 1, known
            certain &= bool(marked) or _plainly_a_unit(word, spaced)
        elif _CHANGES_THE_CLAIM.fullmatch(lower) or not (marked or (spaced and plain_word)):
            return None
        elif singular not in _FILLERS:
            labels.add(singular)
    present = frozenset((base, power) for base, power in dimensions.items() if power)
    if dimensions and not present:  # "8 hours per day" must not cancel to 1/3
        present = frozenset((f"{base}/{base}", 1) for base in dimensions)
    return Unit(present, size, multiple, frozenset(labels), certain)


def may_be_variables(value: str, unit: str) -> bool:
    """Whether letters that spell a unit, and are not set as text, may be factors: `2 m g` or `\\frac72 m`."""
    names = re.findall(r"\\?[A-Za-z]+|[`°%¤¢]", re.sub(r"\\mu ?(?=[A-Za-z`])", "", unit))
    if any(_plainly_a_unit(name, False) for name in names if name[0] != "\\"):
        return False
    if _RATE.search(unit):
        return False
    return len(names) > 1 or "(" in unit or not _MEASURED.fullmatch(value)


def is_english(letters: str) -> bool:
    """Whether letters with no markup are a word, like `odd`, and not a product, like `abc`."""
    letters = letters.lstrip(WORD)
    return len(letters) > 4 or (len(letters) > 2 and bool(re.search("[eiou]|[^a]a[^b]", letters)))


def _plainly_a_unit(word: str, spaced: bool) -> bool:
    if len(word) > 2 or not word.isalpha() or word in ("cm", "km", "kg", "mm", "ml", "mL", "ft", "lb", "oz", "Hz"):
        return True
    return spaced and word not in ("A", "l")
