"""A script for ScriptedServer that plays a model which accepts every seed. It knows no mathematics."""

import json
import re

from verl_composition.analysis import rules


def step_of(call):
    """Which of the analyser's or the judge's questions this is."""
    fields = call.body["response_format"]["json_schema"]["schema"]["properties"]
    steps = {"possible": "define", "well_defined": "derive", "best": "choose", "needed": "confirm", "flaw": "review"}
    steps |= {"formula": "vary", "well_posed": "solve"}
    return next(step for field, step in steps.items() if field in fields)


def composer(**changes):
    """Each of `changes` names a step, and gives fields to change, a whole response, or a function of the call."""

    def script(call):
        step = step_of(call)
        change = changes.get(step, {})
        change = change(call) if callable(change) else change
        return json.dumps({"reasoning": "", **_usual(step, call), **change}) if isinstance(change, dict) else change

    return script


def _usual(step, call):
    if step == "choose":
        return {"best": 1, "second_best": 2}
    if step == "confirm":
        return {"same_problem": True, "needed": True, "given_away": False}
    if step in ("vary", "solve"):
        return {}  # these take mathematics, so a test gives the whole answer
    if step == "review":
        return {"flaw": "none"}
    problem, answer = re.search(r"<problem>\n(.*)\n</problem>\n<answer>(.*)</answer>", call.prompt, re.DOTALL).groups()
    plain = [head.value for head in rules.find_heads(problem, answer) if head.definition == "{answer}"]
    value, definition = (plain[0], "the answer") if plain else (len(answer), "the number of characters in the answer")
    return {"possible": True, "well_defined": True, "definition": definition, "value": value}
