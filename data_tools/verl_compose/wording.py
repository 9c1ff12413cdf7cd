"""Wording that several summaries share."""

from collections.abc import Mapping


def counts_line(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in sorted(counts.items()))
