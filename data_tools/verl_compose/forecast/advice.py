"""Turns a forecast's figures into advice. The thresholds are our judgement, and no training run has tested them.

`advise` first looks for what would hide how easy the seeds are: unreadable answers, too few groups, and cut-offs. It
then advises against composing if few plain groups are all right, because chains help by making use of seeds that are
always solved. A chain that is clearly cheaper overrules that. One depth is clearly cheaper than another if their
intervals of the tokens for a kept group do not overlap.

Otherwise it advises `adaptive`, and gives the cost at the shallowest depth, unless a deeper one is clearly cheaper,
because deeper training is not known to help on plain problems. It never lowers `max_depth`.
"""

from collections.abc import Sequence

from verl_compose.forecast.result import Advice, DepthForecast, Figure, ForecastSettings
from verl_compose.forecast.tables import amount, percent
from verl_compose.overrides import quoted
from verl_composition.curriculum.settings import CurriculumSettings

_FEWEST_GROUPS = 16  # With fewer groups at any depth, no advice is given.
_EASY = 1 / 3  # Prompts count as easy if at least this share of their groups is all right.
_MUCH_SKIPPING = 0.1  # If tails are solved alone this often, the advice is to ask for every answer.
_MANY_CUT_OFF = 0.1  # If more responses than this are cut off, the advice is to double the length limit.
_TOO_MANY_CUT_OFF = CurriculumSettings.max_cut_off  # A depth with more cut-offs than this is never recommended.
_MANY_UNREADABLE = 0.2  # With more responses than this unanswered, even easy seeds would seldom be all right.
_DEFAULT_DEPTH = CurriculumSettings().max_depth  # No published run has shown a gain at a greater depth.


def advise(depths: Sequence[DepthForecast], skipping: Figure | None, settings: ForecastSettings) -> Advice:
    is_enough = len(depths) > 1 and depths[0].depth == 1 and min(one.groups for one in depths) >= _FEWEST_GROUPS
    if depths and depths[0].depth == 1 and _is_unreadable(depths[0], is_enough):
        return _unreadable(depths[0], settings)
    if not is_enough:
        needed = f"It takes {_FEWEST_GROUPS} groups each of plain seeds and of chains. Raise --groups or --budget."
        return Advice("undecided", [f"Too little was measured for advice. {needed}"], [])
    plain, *chains = depths
    useful = [one for one in chains if one.kept_group_tokens and one.cut_off.value <= _TOO_MANY_CUT_OFF]
    if plain.cut_off.value > _TOO_MANY_CUT_OFF:
        return _limit_too_short(plain, settings)
    if plain.all_right.value < _EASY and not any(_clearly_cheaper(one, plain) for one in useful):
        return _not_yet_easy(plain, settings)
    if _is_unreadable(chains[0], is_enough):
        return _unreadable(chains[0], settings)
    if useful:
        return _compose(plain, useful, skipping, settings)
    if short := [one for one in chains if one.cut_off.value > _TOO_MANY_CUT_OFF]:
        return _limit_too_short(short[0], settings)
    if chains[-1].all_right.value >= _EASY:
        remedy = "Forecast again with greater --depths, or find harder seeds."
    else:
        remedy = "Read the stored replies to see why chains fail, and check that --temperature is above 0."
    return Advice("undecided", [f"No chain gave a mixed group, so none would be trained on. {remedy}"], [])


def _clearly_cheaper(one: DepthForecast, other: DepthForecast) -> bool:
    ours, theirs = one.kept_group_tokens, other.kept_group_tokens
    return ours is not None and (theirs is None or ours.high < theirs.low)


def _is_unreadable(one: DepthForecast, is_enough: bool) -> bool:
    """A few groups will do, if even the low end of their interval is too high."""
    return one.no_answer is not None and (one.no_answer.value if is_enough else one.no_answer.low) > _MANY_UNREADABLE


def _unreadable(one: DepthForecast, settings: ForecastSettings) -> Advice:
    sentences = [
        "The model often gives no answer that can be read, so it is too early to tell whether composing helps.",
        f"At depth {one.depth}, {percent(one.no_answer)} of responses end without one in the form that the prompt asks "
        "for, and count as wrong however easy the problem is.",
    ]
    if one.depth > 1 and settings.composing.get("answer", "all") == "all":
        sentences.append("A chain asks for a line with each problem's answer. --answer tail asks only for the last.")
    else:
        sentences.append(
            "Read the stored replies, and check that the prompts ask for the form that the scorer reads. If they do, "
            "teach the model that form first, with supervised examples or a run on the plain seeds."
        )
    if one.cut_off.value > _MANY_CUT_OFF:
        sentences.append(_cut_offs(one, settings))
    return Advice("unreadable", sentences, [])


def _not_yet_easy(plain: DepthForecast, settings: ForecastSettings) -> Advice:
    sentences = [
        "Composing will not help: the seeds are not yet easy for this model.",
        f"Chains make use of seeds that are always solved, but only {percent(plain.all_right)} of plain groups are "
        f"all right, and {percent(plain.mixed)} are mixed as they stand. Train on the plain seeds, and forecast again "
        "from a later checkpoint.",
    ]
    if plain.cut_off.value <= _MANY_CUT_OFF:
        return Advice("not_yet_easy", sentences, [])
    return Advice("not_yet_easy", [*sentences, _cut_offs(plain, settings)], [_longer_limit(settings)])


def _limit_too_short(depth: DepthForecast, settings: ForecastSettings) -> Advice:
    sentences = [
        "The length limit is too short to tell whether composing helps.",
        _cut_offs(depth, settings),
        f"Forecast again with --max-tokens {2 * settings.sampling.max_tokens}.",
    ]
    return Advice("undecided", sentences, [_longer_limit(settings)])


def _compose(
    plain: DepthForecast, useful: Sequence[DepthForecast], skipping: Figure | None, settings: ForecastSettings
) -> Advice:
    chosen = next(one for one in useful if not any(_clearly_cheaper(other, one) for other in useful))
    cost, plain_cost, composing = chosen.kept_group_tokens, plain.kept_group_tokens, settings.composing
    against = f"{amount(plain_cost)} for plain seeds" if plain_cost else "plain seeds that gave none"
    sentences = [
        "Compose, with `adaptive`, which chooses each chain's depth as the model learns.",
        f"{percent(plain.all_right)} of plain groups are all right, and teach nothing. At depth {chosen.depth} a kept "
        f"group costs {amount(cost)} tokens, against {against}. No greater depth that fits the length limit was "
        "clearly cheaper, and deeper is not known to be better.",
    ]
    if plain_cost and cost and plain_cost.value < cost.value:
        sentences.append("So expect no saving of tokens yet: what chains add is practice on seeds that are solved.")
    overrides = ["+composition=adaptive"]
    if chosen.depth > _DEFAULT_DEPTH:
        overrides.append(f"composition.max_depth={chosen.depth}")
        sentences.append(f"No published run shows a gain on plain problems beyond depth {_DEFAULT_DEPTH}.")
    if skipping and skipping.value >= _MUCH_SKIPPING and composing.get("answer") == "tail":
        sentences.append(
            f"The tail is solved without its earlier problems in {percent(skipping)} of tries, and --answer tail pays "
            "for that. Forecast again without it, to ask for every answer."
        )
    overrides += [f"composition.{key}={quoted(value)}" for key, value in composing.items()]
    if chosen.cut_off.value > _MANY_CUT_OFF:
        sentences.append(_cut_offs(chosen, settings))
        overrides.append(_longer_limit(settings))
    if chosen.longest_prompt:
        sentences.append(f"Leave room in data.max_prompt_length: prompts had up to {chosen.longest_prompt:,} tokens.")
    return Advice("compose", sentences, overrides)


def _cut_offs(depth: DepthForecast, settings: ForecastSettings) -> str:
    return (
        f"At depth {depth.depth}, {percent(depth.cut_off)} of responses are cut off at "
        f"{settings.sampling.max_tokens:,} tokens and count as wrong, so raise the limit, and the context with it."
    )


def _longer_limit(settings: ForecastSettings) -> str:
    return f"data.max_response_length={2 * settings.sampling.max_tokens}"
