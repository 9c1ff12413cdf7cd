"""Puts the numbers back into a masked problem, and checks that the symbols did not break its text or formulas."""

import re
from functools import lru_cache

from verl_compose.check.errors import require
from verl_compose.check.literals import literal_value
from verl_composition.chains.record import RecordedSite

_ESCAPED = re.compile(r"\\[\\$]")
_TEXT_IN_MATH = re.compile(r"\\(?:text|mbox|mathrm)[a-z]*\s*\{[^{}]*\}")
_PROSE = re.compile(r"(?<![\\A-Za-z])(?:[A-Za-z]{3}|(?:or|to|of|in|is|at|on|by|if)\b)|[一-鿿]|[.?!]\s")
_FORMULA = re.compile(r"\$\$.+?\$\$|\$[^$]+\$|\\\(.+?\\\)|\\\[.+?\\\]", re.DOTALL)
_TABLE = r"\{(?:tabular[x*]?|longtable|minipage|center|itemize|enumerate)\}"
_TABLE_END = re.compile(rf"\\end\s?{_TABLE}")
_OPEN_TABLE = re.compile(rf"\\begin\s?{_TABLE}((?:(?!\\(?:begin|end)\s?{_TABLE}).)*)\Z", re.DOTALL)
_AMOUNT = re.compile(r"(?<!\$)\$ ?\.?\d|\d ?\$(?!\$)")
_PAIRS = (("{", "}"), ("(", ")"), ("[", "]"))


@lru_cache(maxsize=1 << 14)
def restore(masked: str, sites: tuple[RecordedSite, ...]) -> str:
    """The problem with the replaced text put back, each piece of which must have stood for its symbol's value."""
    for site in sites:
        require(site.edits, f"{site.symbol} does not occur in its problem")
    restored, copied, plain = "", 0, _without_escapes(masked)
    for (start, end, original), symbol, value in sorted((e, s.symbol, s.value) for s in sites for e in s.edits):
        shown, near = masked[start:end], masked[max(start - 20, 0) : end + 20]
        found = re.findall(rf"(?<![A-Za-z]){re.escape(symbol)}(?![A-Za-z])", shown)
        require(start >= copied and len(found) == 1, f"{symbol} is not where the row says, but {shown!r}")
        require(not re.search(r"\d", shown.replace(symbol, "")), f"{shown!r} still shows digits")
        require(literal_value(original) == value, f"{symbol} = {value}, but it replaced {original!r}")
        seams = masked[max(start - 1, 0) : start] + shown[0], shown[-1] + masked[end : end + 1]
        glued = any(re.fullmatch(r"[A-Za-z0-9]{2}", seam) for seam in seams)
        require(not glued, f"{symbol} runs into its neighbour in {near!r}")
        balanced = _keeps_balance(plain[:start], plain[start:end], _without_escapes(original), plain[end:])
        require(balanced, f"putting {symbol} in left the mathematics unbalanced in {near!r}")
        restored += masked[copied:start] + original
        copied = end
    return restored + masked[copied:]


def has_odd_dollars(text: str) -> bool:
    return _without_escapes(text).count("$") % 2 == 1


def has_stray_dollar(problem: str) -> bool:
    """Whether a seed's own `$` signs do not pair up, and not all of them can be money."""
    return has_odd_dollars(problem) and "$" in _AMOUNT.sub("", _without_escapes(problem))


def _keeps_balance(before: str, shown: str, original: str, after: str) -> bool:
    if any(shown.count(a) - shown.count(b) != original.count(a) - original.count(b) for a, b in _PAIRS):
        return False
    if "$" in shown and (has_odd_dollars(shown) or _disturbs_formula(before, shown, after)):
        return False
    if not has_odd_dollars(original):
        return True
    # The symbol took one `$` with it, as a currency sign. It must not have been half of a pair.
    return not (_formula_ends(after) if original.startswith("$") else _formula_began(before))


def _disturbs_formula(before: str, shown: str, after: str) -> bool:
    """Whether the symbol's own delimiters touch those of a formula, or cut one in two."""
    if "$$" in (before[-1:] + shown[0], shown[-1] + after[:1]):
        return True
    if table := _OPEN_TABLE.search(before):  # its cells are text, even if the table stands in a formula
        before, after = table[1], _TABLE_END.split(after)[0]
    formulas = _FORMULA.finditer(_TEXT_IN_MATH.sub(" ", f"{before}\0{after}"))
    return any("\0" in formula[0] for formula in formulas)


def _formula_ends(after: str) -> bool:
    """Whether the text goes on as a formula does, up to a closing `$`: `\\%$`, and not ` and $5`."""
    rest = re.match(r"([^$]*)(?<![\s(])\$(?! ?\.?\d)|([^$]*\\[^$]*)\$(?!\.?\d)", after)
    return bool(rest and not _PROSE.search(_TEXT_IN_MATH.sub("", rest[0])))


def _formula_began(before: str) -> bool:
    start = re.search(r"(?<![^\s(])(?<!\d )\$([^$]*)\Z", before)
    return bool(start and not _PROSE.search(_TEXT_IN_MATH.sub("", start[1])))


def _without_escapes(text: str) -> str:
    """`text`, as long as it was, with no `\\$` to be taken for a delimiter."""
    return _ESCAPED.sub("¤¤", text)
