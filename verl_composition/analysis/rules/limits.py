"""Sizes beyond which the analysis refuses, before it does any work on them."""

MAX_PROBLEM_CHARS = 8000
MAX_ANSWER_CHARS = 400
MAX_NESTING = 30
"""Braces inside braces in a problem."""
MAX_VALUE = 10**12
"""The size of a Head's or a Site's value."""
MAX_LITERALS = 200
"""Numbers in one problem, outside its drawing code."""
