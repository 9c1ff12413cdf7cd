"""What a run tells its user: how far a step is, why it cannot be completed, and what to change."""

from dataclasses import dataclass

from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.verdict import GroupVerdict

OR_GO_ON = "To go on regardless, raise composition.max_gen_batches, or set composition.on_starved=fill."


@dataclass
class StepCounts:
    """Groups of one step, except for `rollouts` and the counts after it."""

    step: int
    size: int
    submitted: int = 0
    kept: int = 0
    easy: int = 0
    hard: int = 0
    failed: int = 0
    partly_paid: int = 0
    rollouts: int = 0
    cut_off: int = 0
    timeouts: int = 0
    broken: int = 0

    @property
    def cause(self) -> str:
        """Of the failed groups."""
        if self.broken:
            return (
                f"The reward of {self.broken} rollouts was NaN, infinite or None: make the reward function return a "
                "finite number. Any other cause is in the log above, after 'Error in _run_prompt'."
            )
        return (
            "The reward function, the chat template or the rollout engine raised an error, which is in the log above, "
            "after 'Error in _run_prompt'."
        )

    @property
    def too_easy(self) -> bool:
        return self.easy >= 2 * self.hard

    def add(self, verdict: GroupVerdict, settings: StepSettings) -> None:
        self.broken += verdict.broken
        if verdict.failed or not (outcome := verdict.outcome):
            self.failed += 1
            return
        if verdict.keep:
            self.kept += 1
        elif outcome.correct / outcome.total >= settings.keep_below:
            self.easy += 1
        else:
            self.hard += 1
        self.partly_paid += outcome.partly_paid
        self.rollouts += outcome.total
        self.cut_off += outcome.cut_off
        self.timeouts += outcome.timeouts


def say(message: str) -> None:
    print(f"[composition] {message}", flush=True)


def progress(counts: StepCounts) -> str:
    return f"Step {counts.step} has kept {counts.kept} of {counts.size} groups from {counts.submitted} prompts"


def starved(counts: StepCounts, settings: StepSettings, means: dict[str, float], harder: str, easier: str) -> str:
    """`harder` and `easier` say how the user can get such prompts."""
    right = "all right" if settings.keep_below == 1 else f"at a pass rate of {settings.keep_below:g} or more"
    wrong = "all wrong" if settings.keep_above == 0 else f"at a pass rate of {settings.keep_above:g} or less"
    sentences = [f"{progress(counts)}: {counts.easy} were {right}, and {counts.hard} {wrong}."]
    if counts.too_easy:
        sentences.append(f"The data is too easy for this policy. {harder}.")
    elif counts.hard >= 2 * counts.easy:
        sentences += [f"The data is too hard for this policy. {easier}.", _false_hardness(counts, means)]
    else:
        sentences.append(
            "Some prompts are too easy and the rest too hard, with few between. Raise actor_rollout_ref.rollout.n or "
            "its temperature, or let +composition=adaptive choose among the seeds of a bank."
        )
    if counts.failed:
        sentences.append(f"Another {counts.failed} groups failed, and count as neither. {counts.cause}")
    return " ".join(filter(None, sentences))


def failing(counts: StepCounts, settings: StepSettings) -> str:
    return (
        f"Step {counts.step}: {counts.failed} of {counts.submitted} groups failed, more than composition.max_failed="
        f"{settings.max_failed:g} allows. This says nothing about the data's difficulty. {counts.cause}"
    )


def stalled(counts: StepCounts, running: int, settings: StepSettings) -> str:
    return (
        f"{progress(counts)}, and no rollout of the {running} still running has ended for {settings.stall_timeout:g} "
        "seconds. A worker has probably died or a reward function hangs: look in the log above. "
        "If rollouts do take this long, raise composition.stall_timeout (0 waits for ever)."
    )


def _false_hardness(counts: StepCounts, means: dict[str, float]) -> str:
    """What else than difficulty may have made the rollouts wrong."""
    if (share := counts.cut_off / counts.rollouts) >= 0.25:
        return f"{share:.0%} of the responses were cut off: raise data.max_response_length."
    if (share := counts.timeouts / counts.rollouts) >= 0.25:
        return f"The grader ran out of time on {share:.0%} of the responses: the reward workers may lack CPUs."
    if (share := means.get("no_answer", 0)) >= 0.5:
        return f"{share:.0%} of the responses had no \\boxed{{}} answer: check that the prompts ask for one."
    if means.get("reward", 0) > 0 and not counts.kept and not counts.easy:
        return (
            f"Yet the mean reward was {means['reward']:.3g}: if it is shaped, check composition.correct_metric and "
            "composition.correct_above."
        )
    return ""
