"""What messages say about installing and about the manual, and the short definitions that end a help text."""

import re

GET_MANUAL = "`verl-compose docs` copies the manual into a folder."
GET_RECIPES = "`verl-compose recipes` copies it out"
INSTALL = "Install verl-composition with its `train` extra, as in `pip install 'FILE.whl[train]'`"
NO_VERL = f"verl is not installed. {INSTALL}."

_TERMS = {
    "seed": "one of your problems, with its answer (the label)",
    "bank": "a file of analysed seeds",
    "chain": "one prompt that joins several seeds, in which each answer feeds a later problem",
    "depth": "the number of problems in a chain",
    "tail": "the last problem of a chain",
    "site": "a number in a problem's text that a chain can hide",
    "link": "a sentence that derives a hidden number from an earlier answer",
    "variant": "a seed with one number changed, and its new answer",
    "group": "the rollouts of one prompt; it is mixed if some are right and some are wrong",
    "lap": "one pass over the rows or seeds",
    "suspect": "a seed whose rollouts agree on an answer other than its label",
    "preset": "what verl's +composition= takes: static (no chains), stages or adaptive",
}


def page(name: str) -> str:
    """Names a page for a user who may have installed only the wheel."""
    return f"docs/{name}.md (`verl-compose docs` copies the manual out)"


def terms_in(text: str) -> list[str]:
    """A definition of each of our terms that `text` uses."""
    text = re.sub(r"(?i)random seed|--\S+", "", text)
    return [f"{term}: {meaning}" for term, meaning in _TERMS.items() if re.search(rf"(?i)\b{term}s?\b", text)]
