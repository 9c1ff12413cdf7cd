"""The words around the problems: English, Chinese, or a user's own templates. wordings/en.yaml describes the file."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import yaml

from verl_composition.chains.text import letters_in_use
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath

BUILT_IN = ("en", "zh")
ANSWER = "{answer}"
"""Stands, in a Head's definition, for words such as "the answer to Problem 1"."""

_PLACEHOLDER = re.compile(r"(?<!\\text)(?<!\\boxed)\{([a-z]+)\}")
_SLOTS = {"x": "(?P<x>.+)", "n": r"(?P<n>[\d^]+)", "unit": "(?P<unit>[^()]+)", "answer": re.escape(ANSWER)}


class Wording:
    """Get one from `load_wording`. `name` is empty for a user's own."""

    def __init__(self, name: str, phrases: dict[str, str], definitions: dict[str, str], units: dict[str, str]) -> None:
        self.name, self.phrases, self.definitions, self.units = name, phrases, definitions, units
        own_words = " ".join([*phrases.values(), *definitions.values(), *units.values()])
        self.letters = letters_in_use(_PLACEHOLDER.sub(" ", own_words))
        """Letters that the phrases use as words, such as `y` in Spanish. No symbol is one of them."""
        self.relations = [key for key, text in phrases.items() if "{symbols}" in text and key != "opening"]
        """The kinds of Relation that have a phrase."""
        self.formats = {key: _as_format(text) for key, text in phrases.items()}
        self._patterns = [(_as_pattern(english), _as_format(own)) for english, own in definitions.items()]
        self._defined: dict[str, str | None] = {ANSWER: ANSWER}

    def say(self, key: str, **values: object) -> str:
        return self.formats[key].format_map(values)

    def listing(self, items: Sequence[str]) -> str:
        *others, last = items
        return self.phrases["comma"].join(others) + self.phrases["last_comma"] + last if others else last

    def define(self, definition: str) -> str | None:
        """A Head's `definition` in this wording, still with `ANSWER` in it. None if there are no words for it."""
        if definition not in self._defined:
            self._defined[definition] = self._translate(definition) if self._patterns else definition
        return self._defined[definition]

    def _translate(self, definition: str) -> str | None:
        for pattern, template in self._patterns:
            if match := pattern.fullmatch(definition):
                slots = match.groupdict()
                if "x" in slots and (inner := self.define(slots["x"])) is None:
                    continue
                slots |= {"x": inner} if "x" in slots else {}
                return template.format_map(
                    slots | {"answer": ANSWER, "unit": self.units.get(slots.get("unit", ""), slots.get("unit"))}
                )
        return None


def load_wording(name: StrPath) -> Wording:
    """`name` is one of `BUILT_IN`, or a YAML or JSON file. What the file leaves out is as in its `base`, or English."""
    if name in BUILT_IN:
        return _built_in(str(name))
    try:
        given = yaml.safe_load(Path(name).expanduser().read_bytes())
    except (OSError, TypeError) as error:
        raise CompositionError(
            f"The wording must be {', '.join(BUILT_IN)} or a file, got {name!r} ({error})."
        ) from error
    except yaml.YAMLError as error:
        raise CompositionError(
            f"The wording {name} is not YAML or JSON. Put single quotes around each phrase. {error}"
        ) from error
    if not isinstance(given, dict) or (base_name := given.pop("base", "en")) not in BUILT_IN:
        raise CompositionError(f"The wording {name} must hold `key: phrase` lines, and a `base` must be en or zh.")
    base = _built_in(base_name)
    definitions, units, relations = (
        _texts(given.pop(key, {}), f"{name}: `{key}`") for key in ("definitions", "units", "relations")
    )
    for kind, text in relations.items():
        if kind in base.phrases or kind == "offset":
            raise CompositionError(f"{name}: `relations` is for new kinds of relation, and the name `{kind}` is taken.")
        _require_placeholders(text, "{by} {symbols}" if "{by}" in text else "{symbols}", f"{name}: `{kind}`")
    for key, text in _texts(given, str(name)).items():
        if key not in base.phrases:
            raise CompositionError(f"{name}: `{key}` is no phrase. The phrases are {', '.join(base.phrases)}.")
        _require_placeholders(text, base.phrases[key], f"{name}: `{key}`")
    if "\\boxed{" not in given.get("line", "\\boxed{"):
        raise CompositionError(f"{name}: `line` must show a \\boxed{{...}}, since the reward reads boxes.")
    for english, text in definitions.items():
        slots = _PLACEHOLDER.findall(english)
        if len(set(slots) & set(_SLOTS)) < len(slots) or english == "{x}":
            raise CompositionError(f"{name}: `{english}` needs words, and takes {{x}}, {{n}} and {{unit}} once each.")
        _require_placeholders(text, english, f"{name}: the words for `{english}`")
    if "instruction" in given:
        given.setdefault("instruction_all", given["instruction"])
    wording = Wording("", base.phrases | given | relations, base.definitions | definitions, base.units | units)
    for first, second in combinations(("more", "less", *wording.relations), 2):
        if wording.phrases[first] == wording.phrases[second]:
            raise CompositionError(
                f"{name}: `{first}` and `{second}` have the same words, so a link could mean either."
            )
    return wording


@cache
def _built_in(name: str) -> Wording:
    phrases = yaml.safe_load((Path(__file__).with_name("wordings") / f"{name}.yaml").read_bytes())
    definitions, units = phrases.pop("definitions", {}), phrases.pop("units", {})
    return Wording(name, phrases, definitions, units)


def _texts(given: Any, where: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise CompositionError(f"{where} must hold `key: phrase` lines.")
    for key, text in given.items():
        if not (isinstance(key, str) and isinstance(text, str)) or re.search("[\x00-\x09\x0b-\x1f]", text):
            raise CompositionError(f"{where}: `{key}` must be text, got {text!r}. Put single quotes around it.")
    return dict(given)


def _require_placeholders(text: str, model: str, where: str) -> None:
    """A phrase that loses a placeholder gives prompts that cannot be solved."""
    wanted = sorted(_PLACEHOLDER.findall(model))
    if sorted(_PLACEHOLDER.findall(text)) != wanted:
        names = ", ".join(f"{{{name}}}" for name in wanted) or "no placeholder"
        raise CompositionError(f"{where} must hold {names}, once each and no other, got {text!r}.")


def _as_format(template: str) -> str:
    """The template as `str.format` takes it, with every brace escaped but those of the placeholders."""
    pieces = _PLACEHOLDER.split(template)
    return "".join(
        f"{{{one}}}" if at % 2 else one.replace("{", "{{").replace("}", "}}") for at, one in enumerate(pieces)
    )


def _as_pattern(template: str) -> re.Pattern[str]:
    pieces = _PLACEHOLDER.split(template)
    return re.compile("".join(_SLOTS[one] if at % 2 else re.escape(one) for at, one in enumerate(pieces)))


ENGLISH = _built_in("en")
