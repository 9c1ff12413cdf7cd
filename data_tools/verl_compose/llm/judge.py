"""A model's review of a random sample of finished prompts."""

import random
from collections import Counter
from collections.abc import Iterator

from verl_compose.intervals import wilson
from verl_compose.llm import questions
from verl_compose.llm.client import Client
from verl_compose.llm.request import DEFAULT_MAX_TOKENS
from verl_compose.wording import counts_line
from verl_composition.chains.record import record_of
from verl_composition.chains.rows import ROWS_PER_GROUP, Row
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, open_parquet
from verl_composition.mixed_columns import python_rows
from verl_composition.progress import progress

_FLAWS_SHOWN = 20  # How many flawed rows are printed with the model's reasoning.
_REASONING_CHARS = 200  # How much of the end of that reasoning is printed.


def judge_file(
    path: StrPath,
    client: Client,
    *,
    sample: int = 200,
    rng_seed: int = 0,
    dry_run: bool = False,
    max_tokens: int = DEFAULT_MAX_TOKENS,
) -> str:
    """Have the model review `sample` random rows of any verl parquet file, and return a summary."""
    asked = [(number, _question(row, f"{path}, row {number}")) for number, row in _sample(path, sample, rng_seed)]
    if not asked:
        raise CompositionError(f"{path}: there are no rows to judge.")
    requests = [question.request(max_tokens) for _, question in asked]
    if dry_run:
        return str(client.estimate((request, 0) for request in requests))
    flawed, unjudged = [], Counter[str]()
    for position, reply in progress(client.sample(requests), "Judging", len(requests)):
        number, question = asked[position]
        try:
            answer = question.read(reply)
        except questions.Rejected as reason:
            unjudged[str(reason)] += 1
            continue
        if answer["flaw"] != "none":
            flawed.append((number, answer["flaw"], " ".join(answer["reasoning"].split())))
    flawed.sort()
    judged = len(asked) - unjudged.total()
    if not judged:
        raise CompositionError(
            f"{client.model} gave no verdict on any row of {path} ({counts_line(unjudged)}). "
            "Use a stronger model, or raise --max-tokens if its replies are cut off."
        )
    low, high = wilson(len(flawed), judged)
    lines = [
        f"{client.model} finds {len(flawed):,} of {judged:,} sampled prompts flawed: {len(flawed) / judged:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}, model-labelled).",
        *(f"  row {row}: {flaw}: {why[-_REASONING_CHARS:]}" for row, flaw, why in flawed[:_FLAWS_SHOWN]),
    ]
    if rest := flawed[_FLAWS_SHOWN:]:
        lines.append(f"  and rows {', '.join(str(row) for row, _, _ in rest)}")
    if unjudged:
        lines.append(f"Left out because the model gave no verdict: {counts_line(unjudged)}.")
    return "\n".join([*lines, str(client.usage)])


def _sample(path: StrPath, size: int, rng_seed: int) -> Iterator[tuple[int, Row]]:
    with open_parquet(path) as file:
        total, start = file.metadata.num_rows, 0
        chosen = random.Random(rng_seed).sample(range(total), min(size, total))
        for batch in file.iter_batches(ROWS_PER_GROUP):
            for number in sorted(number for number in chosen if start <= number < start + len(batch)):
                yield number, python_rows(batch.slice(number - start, 1))[0]
            start += len(batch)


def _question(row: Row, where: str) -> questions.Question:
    record = record_of(row.get("extra_info"))
    try:
        prompt = "\n\n".join(message["content"] for message in row["prompt"])
        # The heads' values are withheld, so that the judge has to follow each link for itself.
        facts = []
        for number, part in enumerate(record.parts if record else (), 1):
            for site in part.sites:
                facts.append(f"The original Problem {number} has {site.value} in place of {site.symbol}")
            facts.append(f"The answer to the original Problem {number} is {part.answer}")
        return questions.review(prompt, row["reward_model"]["ground_truth"], facts)
    except (LookupError, TypeError) as error:
        raise CompositionError(
            f"{where} is not a verl row with `prompt` messages and a `reward_model.ground_truth` ({error!r}). "
            "Run `verl-compose check` without --judge to see what is wrong."
        ) from error
