"""Turns a forecast's figures into advice. docs/forecast.md gives the reason for each rule."""

from collections.abc import Sequence

from verl_compose.forecast.result import Advice, DepthForecast, Figure, ForecastSettings
from verl_compose.forecast.tables import amount, percent
from verl_composition.curriculum.settings import CurriculumSettings

_FEWEST_GROUPS = 16  # With fewer groups at any depth, no advice is given.
_EASY = 1 / 3  # Prompts count as easy if at least this share of their groups is all right.
_MUCH_SKIPPING = 0.1  # If tails are solved alone this often, the advice is to ask for every answer.
_MANY_CUT_OFF = 0.1  # If more responses than this are cut off, the advice is to double the length limit.
_TOO_MANY_CUT_OFF = CurriculumSettings.max_cut_off  # A depth with more cut-offs than this is never recommended.
_DEEPEST_PUBLISHED = 3  # The greatest depth at which a published run has shown a gain.


def advise(depths: Sequence[DepthForecast], skipping: Figure | None, settings: ForecastSettings) -> Advice:
    if len(depths) < 2 or depths[0].depth != 1 or min(one.groups for one in depths) < _FEWEST_GROUPS:
        needed = f"It takes {_FEWEST_GROUPS} groups each of plain seeds and of chains. Raise --groups or --budget."
        return Advice("undecided", [f"Too little was measured for advice. {needed}"], [])
    plain, *chains = depths
    useful = [one for one in chains if one.kept_group_tokens and one.cut_off.value <= _TOO_MANY_CUT_OFF]
    if plain.cut_off.value > _TOO_MANY_CUT_OFF:
        return _limit_too_short(plain, settings)
    if plain.all_right.value < _EASY and not any(_clearly_cheaper(one, plain) for one in useful):
        return _not_yet_easy(plain, settings)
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
    cost, plain_cost, composing = chosen.kept_group_tokens, plain.kept_group_tokens, dict(settings.composing)
    against = f"{amount(plain_cost)} for plain seeds" if plain_cost else "plain seeds that gave none"
    sentences = [
        f"Compose, up to depth {chosen.depth}.",
        f"{percent(plain.all_right)} of plain groups are all right, and teach nothing. At depth {chosen.depth} a kept "
        f"group costs {amount(cost)} tokens, against {against}. No greater depth that fits the length limit was "
        "clearly cheaper, and deeper is not known to be better.",
    ]
    if plain_cost and cost and plain_cost.value < cost.value:
        sentences.append("So expect no saving of tokens yet: what chains add is practice on seeds that are solved.")
    if chosen.depth > _DEEPEST_PUBLISHED:
        sentences.append(f"No published run shows a gain on plain problems beyond depth {_DEEPEST_PUBLISHED}.")
    if skipping and skipping.value >= _MUCH_SKIPPING and "answer" not in composing:
        composing["answer"] = "all"
        sentences.append(
            f"The tail is solved without its earlier problems in {percent(skipping)} of tries, so ask for every "
            "answer. That makes chains harder than they were here: --answer all measures it. Strict sites and "
            "`verl-compose probe --sites` also leave less to skip."
        )
    elif "answer" not in composing:
        sentences.append(
            "`adaptive` asks for every answer, which makes chains harder than they were here: --answer all measures it."
        )
    overrides = ["+composition=adaptive", f"composition.max_depth={chosen.depth}"]
    overrides += [f"composition.{key}={_quoted(value)}" for key, value in composing.items()]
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


def _quoted(value: str) -> str:
    """Quote a value for Hydra, which does not accept every character of a path without quotes."""
    return value if value.isascii() and value.isalpha() else '"{}"'.format(value.replace('"', '\\"'))
