"""Finds the faults that bar a whole seed from composing, as far as they show without solving it."""

import re

from verl_composition.analysis.rules.questions import has_several_questions
from verl_composition.analysis.rules.refusals import MAX_ANSWER_CHARS, MAX_NESTING, MAX_PROBLEM_CHARS, SeedFault
from verl_composition.analysis.rules.sentences import without_drawings
from verl_composition.answers.exact import Undecided
from verl_composition.answers.latex import normalise
from verl_composition.answers.strict import evaluate
from verl_composition.chains.text import numbers_in

_BRACE = re.compile(r"(?<!\\)[{}]")
_PLACEHOLDERS = frozenset(("", "none", "null", "nan", "notfound", "n/a", "[]"))
_PROOF = re.compile(r"(?:Prove|Show) that\b|Prove\b|证明|求证")
_SOLUTION = re.compile(r"\\boxed|\\fbox|Subproblem \d|\n *(?:Solution|Final answer|Answer) ?[:.] *[^\s_\\]|【解|####")
_CHAT_TOKEN = re.compile(
    r"<[|｜][\w▁:]{3,40}[|｜]>|\[/?INST\]|<</?SYS>>|</s>|<(?:start|end)_of_turn>|<[be]os>|</?think>|<seed:\w+>"
)
# A problem's own "Problem 2." would be mistaken for one of the headings of a chain.
_OWN_LABEL = re.compile(
    r"^[\s$*#]{0,6}(?:\\textbf\{)?(?:Problem \d(?:[.:](?!\d)|[*}])|第 ?\d ?题[.:：．、])", re.MULTILINE
)
# In a relay round, a problem needs "the number you will receive", which contests shorten to its initials.
_INITIALS = "|".join(r"[ .\\,;]{0,3}".join(letters) for letters in ("tnywr", "tnftpp"))
_RELAY = re.compile(
    rf"{_INITIALS}|(?:number|answer|value) (?:that |which )?(?:you(?: will| have|'ll)? (?:just )?"
    r"(?:receive|get from (?:your|the person)|(?:be|been|are|were) (?:passed|handed))"
    r"|(?:is |was )?(?:passed|received) (?:back |to you )?(?:from|by) (?:your|the (?:person|previous|front|back)))"
    r"|(?:from|by) your teammate|队友传"
)
# Either of the next two patterns needs one of these, and most problems have none.
_MAY_REFER = re.compile(r"problem|question|exercise|example|part|item|above|before|\([a-d1-4i]+\)|[题问上（）]|\([ⅰ-ⅳ]")
_ELSEWHERE = re.compile(
    r"\b(?:previous|preceding|prior|earlier|last) (?:sub)?(?:problem|exercise)"
    r"|(?:previous|preceding) (?:question|part\b)"
    r"|(?:in|from|of) the (?:(?:problem|question|exercise) above|(?:last|earlier) question,)|[上前]一?[题问]|同上|接上"
    r"|\A[^.$\\]{0,40}(?:\bthe above\b|\bas (?:above|before)\b|\b(?:calculation|situation|setup|experiment) above\b)"
)
_REFERENCE = re.compile(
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
_IMAGE = re.compile(r"!\[[^\]\n]{0,80}\]\(|\\includegraphics|<img|\[img|<image|\.(?:png|jpe?g|gif)\b")
_FIGURE = re.compile(
    r"as (?:shown|pictured|illustrated|depicted)\b(?! (?:by|on the) )|(?:shown|pictured|drawn|graphed|illustrated) "
    r"(?:in \w+ )?(?:below|above|here|(?:at|on|to) (?:the )?(?:right|left))"
    r"|(?:in|see|from) (?:the )?(?:adjoining |following |accompanying |given )?"
    r"(?:diagram|figure(?! (?:formed|that))|fig\.)"
    r"|(?:figure|diagram|graph|picture|table|chart|grid|plot) (?:below|above|shown)|[如下右左上]图|图中"
)
_DISPLAY = re.compile(r"\\begin\{|\\\[|\$\$|\\chemfig|\n\|")
_EXAMPLE_WANTED = re.compile(
    r"(?:give|provide|find|construct|name|write down) (?:an|one) example|(?:find|give) (?:any|at least one) "
    r"|(?:^|[.,?$] |\n|you |please )\s?(?:find|give|name|compute|determine|provide|list|exhibit"
    r"|write(?: down)?) (?:another|a different"
    r"|(?:one|two|three|four|some) (?:other|more|such|possible)|one of"
    r"|an? (?:possible|second (?:such|pair|solution|example)))\b"
    r"|what is (?:another|(?:a|one) possible)\b"
    r"|(?:enough|sufficient|suffices) to (?:give|find|provide|indicate) (?:just |only )?(?:one|a single)\b"
    r"|answer is not unique|不唯一|(?:写出|举出|给出|找出)(?:另外?|任意)?一[个组]|再[找写举]出?[一两]个|一个即可"
)
# Every multiple of the pair serves as well, unless the problem asks for lowest terms.
_FRACTION_OF_TWO = re.compile(r"= ?(?:\\[dt]?frac ?\{?([a-z])\}? ?\{?([a-z])\}?|([a-z]) ?/ ?([a-z]))[$.,\\ ]")
_LOWEST_TERMS = re.compile(
    r"lowest|simplest|prime|gcd|common (?:factor|divisor)|reduc|smallest|least|minim|互[质素]|最[简小]"
)

_OPERATOR = re.compile(r"[\d)}] ?(?:[-+*×÷·^:]|\\(?:times|cdot|div))")
_ARITHMETIC = re.compile(r"(?:[-+*/^:=(){}\[\].\d ]|\\frac)+")
_BUILDING_VERBS = re.compile(
    r"\b(?:make|reach|obtain|get|form|create|produce|write|express|represent|construct|build|insert|place|put|combine"
    r"|arrange|replace|use|using|find an?)\b|算出|凑|得到|组成|[添填加]上|填入|写出|列出|使|用"
)
_BUILDING_BLOCKS = re.compile(
    r"\b(?:operations|operators|parentheses|brackets|signs|an? (?:\w+ ){0,2}(?:expression|equation)"
    r"|(?:from|with|using|use|combine) (?:\w+ ){0,3}(?:numbers|digits|integers|cards)|(?:exactly|only|at most) once)\b"
    r"|\+\$?,? ?\$?[-−]|\b(?:make|reach|target(?: is|:)?) \$?\d|算式|运算|括号|加减|加、减|24 ?点|算出|凑"
)
_ASKS_A_VALUE = re.compile(
    r"how (?:many|much|long|far|old)|\bwhich\b|what(?! (?:\w+ )?(?:expression|equation))"
    r"|(?:find|determine) (?!an? |the (?:\w+ )?(?:expression|equation))|compute|calculate|evaluate|simplify|solve for"
    r"|[lg]\w+est\b|least|smallest|多少|几|求|最[大小多少]"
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
    if asks_for_an_expression(text, answer.strip()):
        return SeedFault.ASKS_FOR_AN_EXPRESSION
    if _refers_elsewhere(lower):
        return SeedFault.MISSING_CONTEXT
    if _IMAGE.search(lower) or (not drawing and _points_to_nothing(lower)):
        return SeedFault.MISSING_FIGURE
    if has_several_questions(text, answer):
        return SeedFault.SEVERAL_QUESTIONS
    if _EXAMPLE_WANTED.search(lower) or _is_unreduced_pair(lower, answer):
        return SeedFault.NOT_ONE_ANSWER
    return None


def _refers_elsewhere(lower: str) -> bool:
    """Whether the text refers to another problem, or to a part that it does not contain."""
    if not _MAY_REFER.search(lower):
        return bool(_RELAY.search(lower))
    if _RELAY.search(lower) or _ELSEWHERE.search(lower):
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


def asks_for_an_expression(text: str, answer: str) -> bool:
    """Recognise "make 179 from these numbers" or "factor 2016", where the reward would pay for a copied value."""
    if answer.isascii() and answer.isdigit():
        return answer in text and _asks_to_build(text) and int(answer) in numbers_in(text)
    if not _OPERATOR.search(answer):
        return False
    sides = normalise(answer, strict=True).replace(" x ", "*")
    if not _ARITHMETIC.fullmatch(sides):
        return False
    return "=" in sides or _is_printed(sides, text) or _asks_to_build(text)


def _asks_to_build(text: str) -> bool:
    lower = text.lower()
    return bool(_BUILDING_BLOCKS.search(lower) and _BUILDING_VERBS.search(lower) and not _ASKS_A_VALUE.search(lower))


def _is_printed(expression: str, text: str) -> bool:
    try:
        value = evaluate(expression).rational
    except Undecided:
        return False
    return value is not None and value > 2 and value in numbers_in(text)
