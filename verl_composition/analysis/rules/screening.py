"""Finds the faults that bar a whole seed from composing, as far as they show without solving it."""

import re

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules import evidence
from verl_composition.analysis.rules.choices import CHOICE
from verl_composition.analysis.rules.questions import has_several_questions
from verl_composition.analysis.rules.refusals import MAX_ANSWER_CHARS, MAX_NESTING, MAX_PROBLEM_CHARS, SeedFault
from verl_composition.analysis.rules.sentences import without_drawings
from verl_composition.answers.latex import normalise

_BRACE = re.compile(r"(?<!\\)[{}]")
_PLACEHOLDERS = frozenset(("", "none", "null", "nan", "notfound", "n/a", "[]"))
_PROOF = Cued(r"(?:Prove|Show) that\b|Prove\b|证明|求证")
_SOLUTION = Cued(r"\\boxed|\\fbox|Subproblem \d|\n *(?:Solution|Final answer|Answer) ?[:.] *[^\s_\\]|【解|####")
_CHAT_TOKEN = Cued(
    r"<[|｜][\w▁:]{3,40}[|｜]>|\[/?INST\]|<</?SYS>>|</s>|<(?:start|end)_of_turn>|<[be]os>|</?think>|<seed:\w+>"
)
# A problem's own "Problem 2." would be mistaken for one of the headings of a chain.
_OWN_LABEL = Cued(r"^[\s$*#]{0,6}(?:\\textbf\{)?(?:Problem \d(?:[.:](?!\d)|[*}])|第 ?\d ?题[.:：．、])", re.MULTILINE)
# A problem must tie each symbol to something in it. In a relay round, T is "the number that you receive", or TNYWR.
_DEFINITION = Cued(
    r"(?<![A-Za-z\\])[A-Za-z](?:\$|\\\))? ?(?:(?:be|is|denotes?|equals?|represents?|=) ?(?:equal to )?\$? ?"
    r"(?:the (?:\w+ )?|your \w+['’]s )(?:answer|(?:number|value|result|integer)(?! of ))\b(?P<words>[^.?\n]*)"
    r"|(?:= ?|be )\$?(?:\\[a-z]+ ?\{)?(?![A-E]{4}|PQRS|WXYZ)(?:[A-Z][ .\\,;]{0,3}){4,7}\}?(?:\$|\\\)|[.,]|(?<=\.) ))"
)
_FROM_SOMEONE = re.compile(r"\b(?:you|your|previous|preceding|problem|question)\b")
_IS_SENT = Cued(
    r"tnywr|your teammate|队友|传[来给]的(?:数|答案)"
    r"|(?:number|answer|value) (?:that |which )?you(?: will| have|'ll)? (?:just )?receive"
    r"|you (?:will )?(?:receive|(?:be|are) (?:passed|handed|sent)) (?:an?|the) (?:\w+ )?(?:number|integer)\b(?! of)"
)
_SYMBOL_AS_DATUM = Cued(r"\b(?:has|have|holds|are|radius|length|side) (?:\$|\\\()\d*([A-Z])(?: ?[-+] ?\d+)?(?:\$|\\\))")
# Either of the next two patterns needs one of these, and most problems have none.
_MAY_REFER = Cued(r"problem|question|exercise|example|part|item|above|before|\([a-d1-4i]+\)|[题问上（）]|\([ⅰ-ⅳ]")
_ELSEWHERE = Cued(
    r"\b(?:previous|preceding|prior|earlier|last) (?:sub)?(?:problem|exercise)"
    r"|(?:previous|preceding) (?:question|part\b)"
    r"|(?:in|from|of) the (?:(?:problem|question|exercise) above|(?:last|earlier) question,)|[上前]一?[题问]|同上|接上"
    r"|\A[^.$\\]{0,40}(?:\bthe above\b|\bas (?:above|before)\b|\b(?:calculation|situation|setup|experiment) above\b)"
)
_REFERENCE = Cued(
    r"\b(?:parts?|items?) \$?\((?P<part>\w{1,3})\)(?![:.] \w)"
    r"|\b(?:in|from) part (?P<letter>[b-d]\b|a(?=[).,:?]))"
    r"|\b(?:as in|from|(?:ed|given|found|as|results?|answers?|conditions?|data) (?:in|of|to)) "
    r"\$?\((?P<bare>[a-d1-4]|i+)\)"
    r"|\b(?:as in|from|see|refer to|continuing|(?:for|in|using|consider) the \w+ (?:of|in)"
    r"|(?:described|defined|given|found|obtained) in|answer (?:to|of)"
    r"|(?:results?|conditions?|data|setting|setup|situation) (?:in|of)) (?:problem|question|exercise|example|part) "
    r"[#$]?(?P<number>\d+|i+\b)"
    r"|[在由第用][(（](?P<chinese>[1-4ⅰ-ⅳ])[)）] ?[的中问小]|第 ?(?P<ordinal>\d+) ?[题问][中的](?!得分|分|人)"
)
_IMAGE = Cued(r"!\[[^\]\n]{0,80}\]\(|\\includegraphics|<img|\[img|<image|\.(?:png|jpe?g|gif)\b")
_FIGURE = Cued(
    r"as (?:shown|pictured|illustrated|depicted)\b(?! (?:by|on the) )|(?:shown|pictured|drawn|graphed|illustrated) "
    r"(?:in \w+ )?(?:below|above|here|(?:at|on|to) (?:the )?(?:right|left))"
    r"|(?:in|see|from) (?:the )?(?:adjoining |following |accompanying |given )?"
    r"(?:diagram|figure(?! (?:formed|that))|fig\.)"
    r"|(?:figure|diagram|graph|picture|table|chart|grid|plot) (?:below|above|shown)|[如下右左上]图|图中"
)
_DISPLAY = re.compile(r"\\begin\{|\\\[|\$\$|\\chemfig|\n\|")
# A question with one answer asks for "the" value. One that asks for "a" value has several, unless it says otherwise.
_INDEFINITE = Cued(
    r"(?:(?:^|[.,:?$] |\n|can you |please |(?:enough|suffic\w+) to )\s?"
    r"(?:find|give|name|provide|list|exhibit|construct|suggest|state"
    r"|propose|produce|compute|determine|write(?: down)?|come up with)|what(?: is|'s| would be)) (?:just |only )?"
    r"(?:an?|one|any|some|another|at least one|(?:two|three|four) (?:other|more|such|possible)) "
    r"(?!(?:\w+ )?(?:estimate|formula|expression|equation|closed|simplified)"
    r"|half|third|quarter|\w+ths?\b|hundred|dozen|percent|more|less|plus|\$?\d|\w+['’]s)"
    r"|(?:give|provide) an example|find another"
    r"|(?:what|which) (?:could|might) |give one of |not unique|不唯一|(?:写出|举出|给出|找出|填)(?:另外?|任意)?一[个组]"
    r"|再[找写举]出?[一两]个|一个即可|的一个[^，。,]{0,8}[为是][\W_]*(?:\\[a-z]+\W*)?$|可以[为是][\W_]*(?:\\[a-z]+\W*)?$"
)
_NARROWS = re.compile(r"(?<!not )unique|\\pmod|modulo|\b(?:what is the|how many|calculate the)\b")
# Every multiple of the pair serves as well, unless the problem asks for lowest terms.
_FRACTION_OF_TWO = re.compile(r"= ?(?:\\[dt]?frac ?\{?([a-z])\}? ?\{?([a-z])\}?|([a-z]) ?/ ?([a-z]))[$.,\\ ]")
_LOWEST_TERMS = re.compile(
    r"lowest|simplest|prime|gcd|common (?:factor|divisor)|reduc|smallest|least|minim|互[质素]|最[简小]"
)


def screen(problem: str, answer: str, trusted: bool = False) -> SeedFault | None:
    """`trusted` means that the user vouches for the source, so the row needs no evidence of being quantitative."""
    if len(problem) > MAX_PROBLEM_CHARS or len(answer) > MAX_ANSWER_CHARS:
        return SeedFault.TOO_LONG
    if _too_nested(problem):
        return SeedFault.TOO_NESTED
    if answer.strip().lower() in _PLACEHOLDERS:
        return SeedFault.NO_ANSWER
    text, drawing = without_drawings(problem)
    lower = text.lower()
    if _CHAT_TOKEN.search(problem):
        return SeedFault.CHAT_TOKENS
    if _OWN_LABEL.search(text):
        return SeedFault.OWN_LABEL
    if "$$" in text and (text.count("$") - text.count("\\$")) % 2:
        return SeedFault.STRAY_DELIMITER  # it would open a formula that runs on into the next problem
    if _SOLUTION.search(text):
        return SeedFault.HOLDS_A_SOLUTION
    if _PROOF.search(text) or answer.strip().lower() == "proof":
        return SeedFault.PROOF
    if _takes_a_number_from_outside(text, lower, answer) or _refers_elsewhere(lower):
        return SeedFault.MISSING_CONTEXT
    if _IMAGE.search(lower) or (not drawing and _points_to_nothing(lower)):
        return SeedFault.MISSING_FIGURE
    if has_several_questions(text, answer):
        return SeedFault.SEVERAL_QUESTIONS
    if not trusted and evidence.asks_for_an_expression(text, answer.strip()):
        return SeedFault.ASKS_FOR_AN_EXPRESSION
    if _asks_for_any(lower) or _is_unreduced_pair(lower, answer):
        return SeedFault.NOT_ONE_ANSWER
    return None if trusted else _lack_of_evidence(text, answer.strip(), drawing)


def _lack_of_evidence(text: str, answer: str, drawing: str) -> SeedFault | None:
    is_quantitative = (drawing and not drawing.startswith("```")) or evidence.weigh(text) >= evidence.ENOUGH
    if not is_quantitative or evidence.asks_for_an_unrelated_year(text, answer):
        return SeedFault.NOT_QUANTITATIVE
    # The rules for heads and sites refuse an option's letter, under a name of their own.
    if evidence.is_mathematical(answer, text) or CHOICE.fullmatch(normalise(answer, strict=True)):
        return None
    return SeedFault.TEXT_ANSWER


def _asks_for_any(lower: str) -> bool:
    asked = _INDEFINITE.search(lower)
    return asked is not None and not _NARROWS.search(lower, asked.end())


def _takes_a_number_from_outside(text: str, lower: str, answer: str) -> bool:
    for definition in _DEFINITION.finditer(text):
        words = definition["words"]
        if words is None or _FROM_SOMEONE.search(words.lower()) or not evidence.has_mathematics(words):
            return True
    # Nothing can fix a symbol that occurs only once, so a numerical answer must have had its value from elsewhere.
    symbols = _SYMBOL_AS_DATUM.findall(text) if answer.isdigit() else ()
    if any(len(re.findall(rf"(?<![a-z]){symbol}(?![a-z]| [a-z]{{4}})", text)) == 1 for symbol in symbols):
        return True
    return _IS_SENT.search(lower) is not None


def _refers_elsewhere(lower: str) -> bool:
    """Whether the text refers to another problem, or to a part that it does not contain."""
    if not _MAY_REFER.search(lower):
        return False
    if _ELSEWHERE.search(lower):
        return True
    labels = {match[match.lastgroup or 0] for match in _REFERENCE.finditer(lower)}
    rest = _REFERENCE.sub(" ", lower) if labels else ""
    return any(
        not re.search(rf"(?:[(（{{]|^ *|(?:problem|question|part) ){label}[)）}}.: ]", rest, re.M) for label in labels
    )


def _is_unreduced_pair(lower: str, answer: str) -> bool:
    """Recognise "find integers p and q with 7/15 = p/q", which has many right answers."""
    if "," not in answer or lower.count("=") != 1 or not (fraction := _FRACTION_OF_TWO.search(lower)):
        return False
    top, bottom = filter(None, fraction.groups())
    both = rf"\b{top}\W{{1,4}}(?:(?:and|和|与)\W{{0,3}})?{bottom}\b"
    return bool(re.search(both, lower.replace(fraction[0], ""), re.ASCII)) and not _LOWEST_TERMS.search(lower)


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
    """Whether a figure is mentioned and missing. "Shown below" may mean a table or a formula; "figure" only a table."""
    pointer = _FIGURE.search(lower)
    if not pointer or "\\begin{tabular" in lower or "\\begin{array" in lower:
        return False
    return bool(re.search("figure|diagram|图", lower)) or not _DISPLAY.search(lower, pointer.end())
