"""Where sentences end, and which of them ask the question."""

import re
from functools import lru_cache
from itertools import pairwise

from verl_composition.analysis.patterns import Cued

# LaTeX puts the full stop inside the formula, and often no space after it.
_END = re.compile(
    r"[.?。？](?:(?<=[。？])|(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\b[ap]\.m\.)(?<!\b[MD]r\.)(?<!\bMrs\.)(?<!\bMs\.)"
    r"(?<!\\right\.)(?<!\.\.)(?:\s{0,2}(?:\${1,2}(?![\w\\(])|\\\]|\\\)|\\end\{[a-z*]{1,12}\})|\$\$|[)\"”]){0,3}"
    r"(?=\s|[A-Z]|$))"
)
_PICTURE = r"\{(?:(?:tikz|ps)?picture|asy)\}"
_DRAWING = Cued(
    rf"\[asy\].*?(?:\[/asy\]|\Z)|\\begin{_PICTURE}.*?(?:\\end{_PICTURE}|\Z)|```.*?(?:```|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_ASKS = re.compile(
    r"[?？求]|\b(?:find|compute|calculate|determine|evaluate|what|how|which|solve|simplify)\b", re.IGNORECASE
)
_LINE_OF_SIGNS = r"(?:(?![^\W\d_]{2})[^\n$=&{]){3,}"
SHOWN_TEXT = Cued(
    rf'(?<![\d\\])"[^"\n]{{1,600}}"|“[^“”]{{1,600}}”|``[^`]{{1,600}}?(?:\'\'|")|`[^`\n]{{1,200}}`|[「《][^」》]{{1,200}}[」》]'
    rf"|(?<![\w$)}}'])['‘](?=\w)[^\n$]{{1,300}}?['’](?!\w)|^(?:{_LINE_OF_SIGNS}\n){{2,}}{_LINE_OF_SIGNS}$",
    re.MULTILINE,
)
"""Text that a problem shows and does not state: a quotation, or three lines or more of a grid or of ASCII art."""


@lru_cache(maxsize=2)  # screening and analysis ask in turn
def without_drawings(problem: str) -> tuple[str, str]:
    """Return `problem` with its drawing code blanked out, so that positions stay the same, and the code itself."""
    code = "\n".join(_DRAWING.findall(problem))
    return (_DRAWING.sub(lambda match: " " * len(match[0]), problem) if code else problem), code


def sentence_end(text: str, position: int) -> int:
    match = _END.search(text, position)
    return match.end() if match else len(text)


def sentences(text: str) -> list[str]:
    """Split `text` into sentences. An empty text gives one empty sentence."""
    ends = [match.end() for match in _END.finditer(text) if match.end() < len(text)]
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]


def question_start(text: str) -> int:
    """Where the last sentence that asks for something begins. Instructions on the answer's form follow it."""
    starts = [0, *[match.end() for match in _END.finditer(text)]]
    end = len(text)
    for start in reversed(starts):
        if _ASKS.search(text, start, end) and not text[start:end].lstrip().startswith("("):
            return start
        end = start
    return 0
