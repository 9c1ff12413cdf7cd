"""Math-Verify, for the worker processes only."""

from math_verify import LatexExtractionConfig, parse, verify


def start() -> None:
    equal("x+1", "1+x")


def equal(answer: str, gold: str) -> bool:
    parsed = [parse(f"\\boxed{{{text}}}", [LatexExtractionConfig()], parsing_timeout=0) for text in (gold, answer)]
    return verify(*parsed, timeout_seconds=None)
