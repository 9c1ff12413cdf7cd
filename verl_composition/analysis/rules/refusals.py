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
    SEVERAL_QUESTIONS = "several_questions"
    MISSING_FIGURE = "missing_figure"
    MISSING_CONTEXT = "missing_context"
    HOLDS_A_SOLUTION = "holds_a_solution"
    NOT_ONE_ANSWER = "not_one_answer"
    ASKS_FOR_AN_EXPRESSION = "asks_for_an_expression"
    STRAY_DELIMITER = "unclear_delimiters"
    OWN_LABEL = "own_label"
    CHAT_TOKENS = "chat_tokens"
    TEXT_ANSWER = "text_answer"
    NOT_QUANTITATIVE = "not_quantitative"


NO_EVIDENCE = (SeedFault.TEXT_ANSWER, SeedFault.NOT_QUANTITATIVE, SeedFault.ASKS_FOR_AN_EXPRESSION)
"""The faults that only say that a row does not look like a quantitative problem. A user can overrule them."""


class NoHead(Enum):
    """Why no integer can be defined from an answer."""

    TEXT = "text_answer"
    CHOICE = "multiple_choice"
    SYMBOLIC = "symbolic_answer"
    UNREADABLE = "unreadable_answer"
    TOO_LARGE = "too_large"
    AMBIGUOUS = "ambiguous_answer"
    ROUNDED = "rounded_answer"
    NO_UNIT = "unit_not_stated"
    CONVENTION = "rests_on_a_convention"
    NO_ENDPOINT = "no_finite_endpoint"
    ON_SHOW = "value_on_show"


class NoSite(Enum):
    """Why a number cannot be replaced. A Seed with no Site reports the commonest reason among its numbers."""

    NO_NUMBER = "no_number"
    TOO_MANY_NUMBERS = "too_many_numbers"
    UNCLEAR_DELIMITERS = "unclear_delimiters"
    CHOICE = "yes_no_or_choice"
    # A symbol here would not read as the number.
    NOT_AN_INTEGER = "not_an_integer"
    TOO_LARGE = "too_large"
    SUBSCRIPT = "subscript"
    DIGITS = "digits_of_a_numeral"
    MIXED_NUMBER = "mixed_number"
    CLOCK_TIME = "clock_time"
    ORDINAL = "ordinal"
    NOTATION = "notation"
    JUXTAPOSED = "juxtaposed"
    TEXT_IN_MATH = "text_in_math"
    EQUALS_ANSWER = "equals_answer"
    # A symbol would fit here, but the number is probably not one of the problem's data.
    IN_FIGURE = "in_figure"
    LABEL = "label"
    DATE = "date"
    NUMBERING = "numbering"
    ANSWER_FORMAT = "answer_format"
    EXAMPLE = "example"
    QUOTED = "quoted"
    PATTERN = "pattern"
    KNOWN_CONSTANT = "known_constant"
    TOO_SMALL = "too_small"


class NoHeadError(Exception):
    """Raised with a `NoHead` wherever an answer turns out to give no head. `heads_for` returns that reason."""
