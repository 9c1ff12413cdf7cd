"""The limits of the rules, and the reasons for which they refuse. The reasons' values are stored in banks."""

from enum import Enum

MAX_PROBLEM_CHARS = 8000
MAX_ANSWER_CHARS = 400
MAX_NESTING = 30  # how deep the braces of a problem may go
MAX_VALUE = 10**12  # the largest absolute value of a head or a site
MAX_LITERALS = 200  # how many numbers a problem may have outside its drawing code


class SeedFault(Enum):
    """Why a Seed gets neither a Head nor a Site: composing would spread its fault to every prompt that holds it."""

    TOO_LONG = "too_long"
    TOO_NESTED = "too_nested"
    NO_ANSWER = "no_answer"
    PROOF = "proof"
    SEVERAL_QUESTIONS = "several_questions"  # one label for numbered parts, two blanks or two questions
    MISSING_FIGURE = "missing_figure"  # an image, or "as shown" with no drawing
    MISSING_CONTEXT = "missing_context"  # "the previous problem", or a symbol that nothing defines
    HOLDS_A_SOLUTION = "holds_a_solution"  # the text has a solved sub-problem or a box
    NOT_ONE_ANSWER = "not_one_answer"  # many answers are right, as in "find a multiple of 17"
    ASKS_FOR_AN_EXPRESSION = "asks_for_an_expression"  # "write 2016 as a product": a copy of 2016 would be paid
    STRAY_DELIMITER = "unclear_delimiters"  # a `$` opens a formula that would run on into the next problem
    OWN_LABEL = "own_label"  # a heading such as "Problem 2." would be taken for one of the chain's
    CHAT_TOKENS = "chat_tokens"  # the text has a chat template's token, such as [INST]
    TEXT_ANSWER = "text_answer"  # the answer is a name, a date, a word or a grid
    NOT_QUANTITATIVE = "not_quantitative"  # the text has too few data and mathematical terms (see evidence.py)


NO_EVIDENCE = (SeedFault.TEXT_ANSWER, SeedFault.NOT_QUANTITATIVE, SeedFault.ASKS_FOR_AN_EXPRESSION)
"""The faults that only say that a row does not look like a quantitative problem. A user can overrule them."""


class NoHead(Enum):
    """Why no integer can be defined from an answer."""

    TEXT = "text_answer"  # a name, a word, yes or no
    CHOICE = "multiple_choice"  # the problem lists options, so a solver may give the letter or the value
    SYMBOLIC = "symbolic_answer"  # an equation, several variables, or an answer "in terms of n"
    UNREADABLE = "unreadable_answer"  # exact arithmetic cannot evaluate it, as with a logarithm or a cube root
    TOO_LARGE = "too_large"
    AMBIGUOUS = "ambiguous_answer"  # (2,7) may be a pair or an interval, and 12,345 a number or a list
    ROUNDED = "rounded_answer"  # two correct solutions could round to different integers
    NO_UNIT = "unit_not_stated"  # the integer would depend on a unit that the problem does not fix
    CONVENTION = "rests_on_a_convention"  # books differ on its sign, zero or scale, as for potential energy
    NO_ENDPOINT = "no_finite_endpoint"  # the answer is the whole real line
    ON_SHOW = "value_on_show"  # the integer needs no solving, as when the problem prints the answer


class NoSite(Enum):
    """Why a number cannot be replaced. A Seed with no Site reports the commonest reason among its numbers."""

    NO_NUMBER = "no_number"
    TOO_MANY_NUMBERS = "too_many_numbers"
    UNCLEAR_DELIMITERS = "unclear_delimiters"  # the problem's `$` signs do not pair up
    CHOICE = "yes_no_or_choice"  # the problem has so few possible answers that a guess passes it
    # A symbol here would not read as the number.
    NOT_AN_INTEGER = "not_an_integer"
    TOO_LARGE = "too_large"
    SUBSCRIPT = "subscript"
    DIGITS = "digits_of_a_numeral"  # a part of a longer numeral, as in 5A72, 750 000 or "three hundred"
    MIXED_NUMBER = "mixed_number"
    CLOCK_TIME = "clock_time"
    ORDINAL = "ordinal"
    NOTATION = "notation"  # the exponent of a unit or a function, or the 10 of scientific notation
    JUXTAPOSED = "juxtaposed"  # its neighbours would change their meaning, as in 1/2x, 10-15 minutes or $40k
    TEXT_IN_MATH = "text_in_math"  # it stands in words inside a formula
    EQUALS_ANSWER = "equals_answer"  # a solver who stopped at the symbol's value would be paid
    # A symbol would fit here, but the number is probably not one of the problem's data.
    IN_FIGURE = "in_figure"  # the value also occurs in drawing code, which is never edited
    LABEL = "label"  # it is a name, as in "Room 214" or "3D"
    DATE = "date"
    NUMBERING = "numbering"  # it numbers or marks an item, as in "(1)" or "[5 points]"
    ANSWER_FORMAT = "answer_format"  # "to 3 decimal places"
    EXAMPLE = "example"  # it stands in an example, a hint or a note
    QUOTED = "quoted"  # it stands in a quotation, a grid or ASCII art
    PATTERN = "pattern"  # it is a term that shows a pattern, as the 3 and the 6 in 3 + 6 + ... + 87
    KNOWN_CONSTANT = "known_constant"  # 12 inches in a foot, or a deck of 52 cards
    TOO_SMALL = "too_small"  # 0, 1 and 2 are what anyone would try first


class NoHeadError(Exception):
    """Raised with a `NoHead` wherever an answer turns out to give no head. `heads_for` returns that reason."""
