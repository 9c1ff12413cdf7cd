"""Writes values for verl's command line."""

import re


def quoted(value: str) -> str:
    """Quote text for Hydra, which does not accept every character of a path without quotes, and expands `${...}`."""
    if value.isascii() and value.isalpha():
        return value
    for special in (r"\$\{", '"'):
        value = re.sub(rf"(\\*)({special})", r"\1\1\\\2", value)
    return '"{}"'.format(re.sub(r"(\\+)$", r"\1\1", value))
