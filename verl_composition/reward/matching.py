r"""What counts as the same answer. Exact arithmetic and sympy share these rules, as two engines.

No form is enforced here, so `(x-2)(x+5)` equals `x^2+3x-10`. Significant figures are not inferred, and Celsius is not
converted to kelvin. These answers are refused on purpose, because a rule that paid them would also pay a wrong one:

- `6,35` for `6.35`, since it may be a list of two.
- `a_1=2, a_2=1` for the same values exchanged, since they may be the terms of a sequence.
- `17` for `m+n=17`, since the problem may ask for the equation.
- `2 \pmod 5` for `2`, since the problem may ask for the least member of the class.
- `\frac{1}{\sqrt{1-v^2/c^2}}` for `\frac{c}{\sqrt{c^2-v^2}}`, since they differ if c is negative.
- `-\cos^2 x + C` for `\sin^2 x + C`, since they differ if C is given.
- `48万` for `480000` or `48`, since a word that we do not know may change the claim.
- "Anne is 8 years old and Tom is 6" for `8`, since it may be a list of guesses.
"""

import re
from collections.abc import Sequence
from string import ascii_lowercase

from verl_composition.answers.choices import LETTERS, read_choice, read_choices
from verl_composition.answers.forms import ParsedAnswer, gives_value, plain_words, read_answer, read_normalised
from verl_composition.answers.formulas import renamed
from verl_composition.answers.latex import WORD, split
from verl_composition.answers.parameters import rename_free_letters
from verl_composition.answers.ranges import is_greater
from verl_composition.answers.shapes import (
    Bracketed,
    Clock,
    Condition,
    Form,
    Group,
    Matrix,
    Named,
    Numeral,
    Quantity,
    Ratio,
    Restated,
    Words,
)
from verl_composition.reward.amounts import Amounts, Engine

_SERIES = re.compile(r"\\(sum|prod) ?_\{([a-z])=([^{}]+)\} ?\^\{?([^{}]+?|\\infty)(?:\}| )(.+)")
_SIGN = re.compile("(?<=.)[-+]")
_ROOTS = re.compile(r"x_1 x_2|([yzt]|\\lambda)_1(?: \1_\d)+")
_EQUALS = re.compile("=")
_UNEVALUATED = re.compile(r"\\(?:sum|prod|int|lim|det)(?![A-Za-z])")


class Matcher:
    """In every method the answer comes first and the gold second, and they are not interchangeable."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._amounts = engine, Amounts(engine)

    def answers(self, raw_answer: str, raw_gold: str) -> bool:
        answer, gold = read_answer(raw_answer), read_answer(raw_gold)
        if answer.text == gold.text:
            return bool(gold.text)
        if self._as_written(answer, gold):
            return True
        texts = rename_free_letters(answer.text, gold.text)
        if not texts or texts == (answer.text, gold.text):
            return False
        return self._as_written(*map(read_normalised, texts))

    def _as_written(self, answer: ParsedAnswer, gold: ParsedAnswer) -> bool:
        if (given := _SERIES.fullmatch(answer.text)) and (wanted := _SERIES.fullmatch(gold.text)):
            return self._series(given, wanted)
        # A policy must not be paid for boxing the question, but it may name it, as in `\det A = 4`.
        if _UNEVALUATED.search(answer.text) and not _UNEVALUATED.search(gold.text):
            result = "=".join(split(answer.text, _EQUALS)[0][1:])
            if not (result and _UNEVALUATED.match(answer.text)) or _UNEVALUATED.search(result):
                return False
            answer = read_normalised(result)
        chosen = self._choices(answer, gold)
        if chosen is not None:
            return chosen
        if gold.as_list and isinstance(answer.form, Group | Bracketed) and self.forms(answer.form, gold.as_list):
            return True
        if answer.as_list and isinstance(gold.form, Group | Bracketed) and self.forms(answer.as_list, gold.form):
            return True
        return self.forms(answer.form, gold.form)

    def forms(self, answer: Form, gold: Form) -> bool:
        if answer == gold:
            return True
        match answer, gold:
            case Quantity(), Quantity():
                return self._amounts.same(answer, gold)
            case _, Restated(items):
                return any(self.forms(answer, item) for item in items)
            case Restated(), _:
                return self._restated(answer, gold)
            case Named(), Named():
                if _may_be_one_name(answer.name, gold.name) and self.forms(answer.value, gold.value):
                    return True
                return bool(answer.relation and gold.relation and self.forms(answer.relation, gold.relation))
            case Named(relation=relation), Condition():
                return bool(relation and self.forms(relation, gold))
            case Condition(), Named(relation=relation):
                return bool(relation and self.forms(answer, relation))
            case Condition(), Condition():
                sign = answer.sign == gold.sign and self._engine.factor_sign(answer.difference, gold.difference)
                return sign > 0 or (sign < 0 and gold.sign in ("=", "\\ne"))
            case Group(_, "," | "and"), Named(name, Bracketed()) if name[0] != "(" and not gives_value(gold):
                return False  # The gold is a range such as `1 < x < 2`, which a list of its ends does not state.
            case Group(items), Named() if all(isinstance(item, Named) for item in items):
                return self.forms(answer, gold.value)
            case Named(name, Bracketed("()", items)), Group() if name.count(",") + 1 == len(items) and name[0] == "(":
                unknowns = Group(tuple(map(Named, name[1:-1].split(","), items)))
                return self.forms(unknowns, gold) or self.forms(answer.value, gold)
            case (Named(value=value), _) | (Condition(result=value), _):
                return value is not None and self.forms(value, gold)
            case _, Named(value=value):
                return self.forms(answer, value)
            case (Group(), _) | (_, Group()):
                return self._groups(answer, gold)
            case Bracketed(), Bracketed():
                vectors = len(gold.items) > 2 and {answer.brackets, gold.brackets} <= {"()", "[]"}
                return (vectors or answer.brackets == gold.brackets) and self._in_order(answer.items, gold.items)
            case Matrix(), Matrix():
                return len(answer.rows) == len(gold.rows) and all(map(self._in_order, answer.rows, gold.rows))
            case (Matrix(), Bracketed("()")) | (Bracketed("()"), Matrix()):
                return self._in_order(_components(answer), _components(gold))
            case Clock(), Clock():
                return _clocks(answer, gold)
            case (Ratio() | Clock(), Ratio() | Clock() | Quantity()) | (Quantity(), Ratio() | Clock()):
                return self._amounts.ratios(_terms(answer), _terms(gold))
            case (Numeral(digits), Quantity(text)) | (Quantity(text), Numeral(digits)):
                return digits == text.lstrip("0")
            case (Numeral(digits), Words(text)) | (Words(text), Numeral(digits)):
                return digits.lower() == text
            case (Words(words), Quantity(text)) | (Quantity(text), Words(words)):
                return words == plain_words(text) or self._product_of_letters(words, text)
        return False

    def _choices(self, answer: ParsedAnswer, gold: ParsedAnswer) -> bool | None:
        """None if this is not a multiple-choice question."""
        several, chosen = read_choices(gold.text), read_choices(answer.text)
        if several and chosen and (chosen == several or "," in answer.text + gold.text):
            return chosen == several or (_is_selection(several, gold.text) and sorted(chosen) == list(several))
        given, wanted = read_choice(answer.text), read_choice(gold.text)
        if wanted and given and given.certain and given.letter == gold.text:  # a bare K may be a variable or a choice
            return True
        if wanted and wanted.certain:
            if given:
                return given.letter.upper() == wanted.letter.upper() and not self._options_differ(
                    given.option, wanted.option
                )
            if wanted.option:
                return self.forms(answer.form, read_answer(wanted.option).form)
        elif given and given.certain and given.option and given.letter in LETTERS:
            return self.forms(read_answer(given.option).form, gold.form) or None
        return None

    def _options_differ(self, given: str, wanted: str) -> bool:
        """Whether two texts of one option are different numbers."""
        answer, gold = read_answer(given).form, read_answer(wanted).form
        return isinstance(answer, Quantity) and isinstance(gold, Quantity) and not self.forms(answer, gold)

    def _series(self, answer: re.Match[str], gold: re.Match[str]) -> bool:
        """Compare two sums or products term by term. After a plus sign, it is not clear where the term ends."""
        term = renamed(answer[5], answer[2], gold[2])
        if not term or answer[1] != gold[1] or split(term.strip(), _SIGN)[1] or split(gold[5].strip(), _SIGN)[1]:
            return False
        pairs = ((answer[3], gold[3]), (answer[4], gold[4]), (term, gold[5]))
        return all(self.forms(read_normalised(given).form, read_normalised(wanted).form) for given, wanted in pairs)

    def _product_of_letters(self, words: str, formula: str) -> bool:
        """`RT` is read as a word, and is still `R \\cdot T`."""
        return not formula.isalpha() and words == plain_words(formula.replace("*", "")) and words.isalpha()

    def _in_order(self, answers: Sequence[Form], golds: Sequence[Form]) -> bool:
        return len(answers) == len(golds) and all(map(self.forms, answers, golds))

    def _in_any_order(self, answers: Sequence[Form], golds: Sequence[Form]) -> bool:
        if len(answers) != len(golds):
            return False
        left = list(answers)
        for gold in golds:
            found = gold if gold in left else next((answer for answer in left if self.forms(answer, gold)), None)
            if found is None:
                return False
            left.remove(found)
        return True

    def _groups(self, answer: Form, gold: Form) -> bool:
        match answer, gold:
            case Group(), Group():
                if (answer.joined_by == "union") != (gold.joined_by == "union") and answer.joined_by != "or":
                    return False
                ranking = gold.joined_by in (",", "and") and all(isinstance(item, Words) for item in gold.items)
                given, wanted = _unknowns(answer), _unknowns(gold)
                if ranking or (wanted and sorted(given) != sorted(wanted)):
                    return self._in_order(answer.items, gold.items)
                if wanted:
                    return self._in_order([answer.items[given.index(name)] for name in wanted], gold.items)
                if _are_roots(gold):
                    return self._in_any_order(_unnumbered(answer), _unnumbered(gold))
                if gold.joined_by in (",", "and") and _solves_a_system(answer):
                    return self._in_order(_as_tuple(answer), gold.items)
                return self._in_any_order(answer.items, gold.items)
            case Group(_, "," | "and"), Bracketed("()"):
                return _may_be_a_tuple(answer, gold) and self._in_order(_as_tuple(answer), gold.items)
            case Bracketed("()", items), Group(_, "," | "and"):
                # Against a plain list of two, `(1, 2)` would more likely be an interval.
                named = all(isinstance(item, Named) for item in gold.items) and (_unknowns(gold) or _are_roots(gold))
                return (len(items) > 2 or bool(named)) and self._in_order(items, _as_tuple(gold))
            case Group(items, "or"), _:
                return len(items) == 2 and all(self.forms(item, gold) for item in items)
            case Group((item,), "set"), _:
                return self.forms(item, gold)
            case _, Group((item,), "set"):
                return self.forms(answer, item)
        return False

    def _restated(self, answer: Restated, gold: Form) -> bool:
        """In `a = b = c` all sides must be equal and only one is graded, or it could be a list of guesses."""
        first, *middle, last = answer.items
        if not all(self.forms(item, first) for item in middle):
            return False
        if self.forms(last, first):
            return self.forms(first if answer.approximate else last, gold)
        return self._amounts.rounds_to(first, last, answer.approximate) and self.forms(first, gold)


def _is_selection(choices: str, text: str) -> bool:
    """Whether the order of the letters means nothing. `ABC` may be a ranking, and `B, A, C` is one."""
    return list(choices) == sorted(choices) and ("," in text or not LETTERS.startswith(choices))


def _may_be_one_name(a: str, b: str) -> bool:
    """`x` differs from `y`, `f(2)` from `f(3)`, and "min" from "max". But `f(x)` or "area" may mean `y`."""
    kinds = ["label" if name.startswith(WORD) else "function" if name[1:2] == "(" else "" for name in (a, b)]
    if kinds == ["label", "label"]:
        return a[1:] in b or b[1:] in a
    if kinds == ["function", "function"]:
        return a[1:] == b[1:]
    return a == b or any(kinds)


def _names(group: Group) -> list[str]:
    names = [item.name for item in group.items if isinstance(item, Named)]
    return names if len(set(names)) == len(group.items) else []


def _are_roots(group: Group) -> bool:
    """Roots `x_1` and `x_2` may be swapped. The terms `a_1` and `a_2` may not, nor three unknowns of a system."""
    return bool(_ROOTS.fullmatch(" ".join(sorted(_names(group)))))


def _unknowns(group: Group) -> list[str]:
    """The names in `x = 1, y = 2`. Nothing for `x = 1, x = 2` or for numbered roots, whose order means nothing."""
    return [] if _are_roots(group) else _names(group)


def _solves_a_system(group: Group) -> bool:
    """`x = 6, y = 13` does, so a gold without names lists its values in that order. Numbered roots have no order."""
    stems = {name.partition("_")[0] for name in _names(group)}
    return len(stems) > 1 and not any(stem.startswith(WORD) for stem in stems)


def _may_be_a_tuple(answer: Group, gold: Bracketed) -> bool:
    """`x = 1, x = 2` is no tuple. Neither is `1 and 2` or `x_1 = 1, x_2 = 2`, if the gold may be an interval."""
    if any(isinstance(item, Named) for item in answer.items) and not _names(answer):
        return False
    may_be_interval = len(gold.items) == 2 and not is_greater(*gold.items) and gold.items[0] != gold.items[1]
    return not may_be_interval or bool(_unknowns(answer)) or (answer.joined_by == "," and not _are_roots(answer))


def _unnumbered(group: Group) -> list[Form]:
    return [Named(item.name.partition("_")[0], item.value) if isinstance(item, Named) else item for item in group.items]


def _as_tuple(group: Group) -> Sequence[Form]:
    """Sort the values if their names are consecutive letters or are numbered. Otherwise keep the written order."""
    names = _names(group)
    ordered = sorted(names)
    if names and ("".join(ordered) in ascii_lowercase or len({name.partition("_")[0] for name in names}) == 1):
        return [group.items[names.index(name)] for name in ordered]
    return group.items


def _components(vector: Form) -> Sequence[Form]:
    if isinstance(vector, Bracketed):
        return vector.items
    assert isinstance(vector, Matrix)
    is_vector = len(vector.rows) == 1 or all(len(row) == 1 for row in vector.rows)
    return [cell for row in vector.rows for cell in row] if is_vector else []


def _clocks(answer: Clock, gold: Clock) -> bool:
    hours = [
        clock.fields[0] % 12 + 12 * (clock.half == "pm") if clock.half else clock.fields[0] for clock in (answer, gold)
    ]
    half_left_out = not (answer.half and gold.half) and answer.fields[0] == gold.fields[0]
    return answer.fields[1:] == gold.fields[1:] and (hours[0] == hours[1] or half_left_out)


def _terms(form: Form) -> Sequence[str]:
    """`form` as a ratio, or nothing. `3:10` may be a ratio, but `3:05` is a time."""
    match form:
        case Ratio(terms):
            return terms
        case Clock((first, second, 0), "") if second >= 10:
            return (str(first), str(second))
        case Quantity(_, value, None):
            return (value, "1")
    return ()
