"""What `report` prints before its tables."""

from verl_compose.cli.terminal import say
from verl_compose.report.summary import caveats, sentence
from verl_compose.report.verdict import Comparison


def show_verdicts(comparison: Comparison) -> None:
    for verdict in comparison.verdicts:
        say(f"{sentence(verdict)}\n")
    if notes := caveats(comparison):
        for note in notes:
            say(note)
        say()
