"""Strips an answer of its typography, and splits it into items, without changing what it means."""

import re
import unicodedata

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SYMBOLS = str.maketrans(
    {
        "−": "-", "–": "-", "×": "\\times ", "·": "\\cdot ", "⋅": "\\cdot ", "π": "\\pi ", "√": "\\sqrt ",
        "∞": "\\infty ", "∪": "\\cup ", "±": "\\pm ", "°": "^\\circ", "≈": "\\approx ", "⁄": "/", "。": ".",
    }
)  # fmt: skip
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:,\\! ?|\{,\}|\\,| )(?=\d{3}(?![\d/]))", ""),
        (r"\.\.\.+", r"\\ldots"),
        (r"(?<=\D)~|(?<=\d)~(?!\d)", " "),  # between digits it marks a range
        (r"\{([^{}]+)\\over\b([^{}]+)\}", r"\\frac{\1}{\2}"),
        (r"\\\\(?:\[\d\w*\])?", r" \\cr "),
        (r"\\(?:left|right|[Bb]igg?[lr]?|displaystyle|phantom ?(?:-|\{[^{}]*\}))(?![A-Za-z])|\\!", ""),
        (r"\\[,;: ]|\\q?quad", " "),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\\(?:mbox|textrm|textnormal|textbf|textit|mathrm|operatorname) ?\{", r"\\text{"),
        (r"\\text\{i\}", "i"),
        # The space keeps "15 or 120" from reading as 15,120.
        (r"\\text ?\{ ?,? ?(?:and|or) ?\}|,? (?:and|or) |[或、]", ", "),
        (r", *,", ","),
        (r"\^ ?\{ ?\\circ ?\}|\^ \\circ|\\degree", r"^\\circ"),
        (r"^\$(?=[\d.,]+$)", r"\\$"),
        (r"(?<!\\)\$|\\[()\[\]]", ""),
    )
]
_WRAPPED = re.compile(r"\\(?:boxed|mathbf|text) ?\{((?:[^{}]|\{[^{}]*\})*)\}")
_BRACKET_OR_COMMA = re.compile(r"[(\[{]|[)\]}]|,")


def tidy(answer: str) -> str:
    if answer.isascii() and answer.isdigit():
        return answer
    text = answer
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda match: f"^{{{match[0].translate(_SUPERSCRIPTS)}}}", text)
        text = re.sub("[①-⑳]", r"(\g<0>)", text).replace("，", ", ")
        text = re.sub("[₀-₉]+", r"_{\g<0>}", text)
        text = unicodedata.normalize("NFKC", re.sub("([¼-¾⅐-⅞])", r" \1", text)).translate(_SYMBOLS)
    text = " ".join(text.split())
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = " ".join(text.split()).rstrip(".,; ")
    while wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1].strip()
    return text


def split_items(text: str) -> list[str]:
    """The parts of `text` between the commas that stand outside every bracket."""
    items, depth, start = [], 0, 0
    for match in _BRACKET_OR_COMMA.finditer(text):
        if match[0] != ",":
            depth += 1 if match[0] in "([{" else -1
        elif depth == 0:
            items.append(text[start : match.start()].strip())
            start = match.end()
    return [*items, text[start:].strip()]
