"""Faults of a whole Seed that can be seen without solving it."""

import re

from verl_compose.rules.limits import MAX_ANSWER_CHARS, MAX_NESTING, MAX_PROBLEM_CHARS
from verl_compose.rules.reasons import SeedFault
from verl_compose.rules.sentences import without_drawings

_BRACE = re.compile(r"(?<!\\)[{}]")
_PLACEHOLDERS = frozenset(("", "none", "null", "nan", "notfound", "n/a", "[]"))
_PROOF = re.compile(r"(?:Prove|Show) that\b|Prove\b|证明|求证")
_SOLUTION = re.compile(r"\\boxed|\\fbox|Subproblem \d|\n *(?:Solution|Final answer|Answer) ?[:.] *[^\s_\\]|【解|####")
_CONTEXT = re.compile(r"tnywr|(?:previous|preceding) (?:problem|question|subproblem|exercise)|number you will receive")
_IMAGE = re.compile(r"!\[[^\]\n]{0,80}\]\(|\\includegraphics|<img|\[img|<image|\.(?:png|jpe?g|gif)\b")
_FIGURE = re.compile(
    r"as (?:shown|pictured|illustrated|depicted)\b(?! (?:by|on the) )|(?:shown|pictured|drawn|graphed|illustrated) "
    r"(?:in \w+ )?(?:below|above|here|(?:at|on|to) (?:the )?(?:right|left))"
    r"|(?:in|see|from) (?:the )?(?:adjoining |following |accompanying |given )?"
    r"(?:diagram|figure(?! (?:formed|that))|fig\.)"
    r"|(?:figure|diagram|graph|picture|table|chart|grid|plot) (?:below|above|shown)|[如下右左上]图|图中"
)
_DISPLAY = re.compile(r"\\begin\{|\\\[|\$\$|\\chemfig|\n\|")
_PART = re.compile(
    r"(?<![\w)}\\^])[(（]?(?:[a-d1-4]|i{1,3}|I{1,3}|[ⅠⅡⅢ])[)）]\$?\s*"
    r"(?:(?:Find|Compute|Calculate|Determine|What|How|Solve|Prove|Show|If|When|Is|Write)\b|[求若当])"
)
_QUESTION = re.compile(r"(?:What|How|Which|Who)\b[^.?]{0,300}\?")
_EXAMPLE_WANTED = re.compile(
    r"(?:give|provide|find|construct) (?:an|one) example|find (?:any|one possible|one such|at least one) "
    r"|(?:enough|sufficient|suffices) to (?:give|find|provide|indicate) (?:just |only )?(?:one|a single)\b"
)
_THIRD_OPTION = re.compile(r"[Cc]\s?\}?[).．:：、）]")
_OPTION = re.compile(
    r"(?<![A-Za-z_^])(?:[(（]\s?([A-E]|[a-e](?=\) \$?-?[\d.]+\$?(?:\s|$)))\s?[)）]"
    r"|(?<![(\\])([A-E])\}?[).．:：、](?!\$))"
)


def screen(problem: str, answer: str) -> SeedFault | None:
    if len(problem) > MAX_PROBLEM_CHARS or len(answer) > MAX_ANSWER_CHARS:
        return SeedFault.TOO_LONG
    if _too_nested(problem):
        return SeedFault.TOO_NESTED
    if answer.strip().lower() in _PLACEHOLDERS:
        return SeedFault.NO_ANSWER
    text, drawing = without_drawings(problem)
    lower = text.lower()
    if _SOLUTION.search(text):
        return SeedFault.HOLDS_A_SOLUTION
    if _PROOF.search(text) or answer.strip().lower() == "proof":
        return SeedFault.PROOF
    if _CONTEXT.search(lower):
        return SeedFault.MISSING_CONTEXT
    if _IMAGE.search(lower) or (not drawing and _points_to_nothing(lower)):
        return SeedFault.MISSING_FIGURE
    if _has_several_questions(text):
        return SeedFault.SEVERAL_QUESTIONS
    if _EXAMPLE_WANTED.search(lower):
        return SeedFault.NOT_ONE_ANSWER
    return None


def options_start(text: str) -> int | None:
    """Where a list of choices A, B, C begins."""
    if not _THIRD_OPTION.search(text):
        return None
    matches = list(_OPTION.finditer(text))
    letters = "".join(match[1] or match[2] for match in matches)
    # Small letters also number conditions, so they count only before bare numbers.
    index = max(letters.rfind("ABC"), letters.rfind("abc"))
    return matches[index].start() if index >= 0 else None


def _has_several_questions(text: str) -> bool:
    if text.count(")") + text.count("）") > 1 and len(_PART.findall(text)) > 1:
        return True
    return text.count("?") > 1 and len(_QUESTION.findall(text)) > 1


def _too_nested(problem: str) -> bool:
    if problem.count("{") <= MAX_NESTING:
        return False
    depth = 0
    for brace in _BRACE.findall(problem):
        depth = depth + 1 if brace == "{" else max(0, depth - 1)
        if depth > MAX_NESTING:
            return True
    return False


def _points_to_nothing(lower: str) -> bool:
    """A table or a displayed formula may be what "shown below" means, but only a table can be a figure."""
    pointer = _FIGURE.search(lower)
    if not pointer or "\\begin{tabular" in lower or "\\begin{array" in lower:
        return False
    return bool(re.search("figure|diagram|图", lower)) or not _DISPLAY.search(lower, pointer.end())
