"""Numbers as a problem writes them."""

from verl_composition.answers.identity import readings


def writes_number(text: str, value: int) -> bool:
    """Whether `text` is that number, in digits or words, perhaps with a sign for money."""
    return value in readings(text)
