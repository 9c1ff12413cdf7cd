"""Multiple-choice problems: finding their options, shuffling them and wording them."""

import random
import re
from dataclasses import dataclass
from string import ascii_uppercase

from verl_composition.chains.text import seed_id

LETTERS = ascii_uppercase
_ASK_FOR_LETTER = "Your final answer is the letter of the right option."
_LABEL = re.compile(r"^[ \t]*\(?([A-Z])[.)](?:[ \t]+|$)", re.MULTILINE)
_CLOSING_REQUEST = re.compile(r"\n[^\n]*(?:\\boxed|\b(?:letter|your (?:final )?answer)\b).*", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class MultipleChoice:
    question: str
    options: tuple[str, ...]
    right: int

    @property
    def id(self) -> str:
        return seed_id("\n".join([self.question, *sorted(" ".join(option.split()) for option in self.options)]))

    @property
    def letter(self) -> str:
        return LETTERS[self.right]

    @property
    def text(self) -> str:
        listed = "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, self.options, strict=False))
        return f"{self.question}\n\n{listed}\n\n{_ASK_FOR_LETTER}"

    def shuffled(self, rng_seed: int) -> "MultipleChoice":
        """The order depends only on `rng_seed` and this problem, so it is the same in every copy of a benchmark."""
        rng = random.Random(f"{rng_seed}:{self.id}")
        # `random()` is the one method whose sequence Python promises to keep.
        draws = {index: rng.random() for index in sorted(range(len(self.options)), key=self.options.__getitem__)}
        order = sorted(draws, key=draws.__getitem__)
        return MultipleChoice(self.question, tuple(self.options[index] for index in order), order.index(self.right))


def parse_multiple_choice(text: str, answer: str) -> MultipleChoice | None:
    """The problem in a text that ends with lines `A. ...`, `B. ...`, if `answer` is one of those letters."""
    labels = list(_LABEL.finditer(text))
    starts = [index for index, label in enumerate(labels) if label[1] == "A"]
    if not starts:
        return None
    labels = labels[starts[-1] :]
    letters = [label[1] for label in labels]
    # A stray label, such as a line that starts "E. coli", makes the boundaries uncertain.
    if len(labels) < 2 or "".join(letters) != LETTERS[: len(labels)] or answer not in letters:
        return None
    ends = [*(label.start() for label in labels[1:]), len(text)]
    options = [text[label.end() : end].strip() for label, end in zip(labels, ends, strict=True)]
    options[-1] = _CLOSING_REQUEST.sub("", options[-1]).strip()
    return MultipleChoice(text[: labels[0].start()].strip(), tuple(options), letters.index(answer))
