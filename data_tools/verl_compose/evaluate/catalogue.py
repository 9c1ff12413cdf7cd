"""The named benchmarks, and the settings that the paper evaluates with."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CatalogueEntry:
    title: str
    hub: str
    problems: int
    paper_samples: int | None
    """None for a benchmark that the paper does not report."""
    domain: str = "math"


CATALOGUE = {
    "aime24": CatalogueEntry("AIME24", "HuggingFaceH4/aime_2024:train", 30, 32),
    "aime25": CatalogueEntry("AIME25", "math-ai/aime25:test", 30, 32),
    "beyond_aime": CatalogueEntry("BeyondAIME", "ByteDance-Seed/BeyondAIME:test", 100, 8),
    "imo_answerbench": CatalogueEntry("IMO-AnswerBench", "OpenEvals/IMO-AnswerBench:train", 400, 4),
    "gpqa_diamond": CatalogueEntry("GPQA-Diamond", "Idavidrein/gpqa:gpqa_diamond:train", 198, 8, "general"),
    "mmlu_pro": CatalogueEntry("MMLU-Pro", "TIGER-Lab/MMLU-Pro:test", 12_032, 1, "general"),
    "math500": CatalogueEntry("MATH-500", "HuggingFaceH4/MATH-500:test", 500, None),
}
PAPER_SUITE = tuple(name for name, entry in CATALOGUE.items() if entry.paper_samples)
PAPER_AVERAGES = {
    "Math average": tuple(name for name in PAPER_SUITE if CATALOGUE[name].domain == "math"),
    "General average": tuple(name for name in PAPER_SUITE if CATALOGUE[name].domain == "general"),
    "Overall": PAPER_SUITE,
}

DEFAULT_SAMPLING: dict[str, Any] = {"temperature": 0.6, "top_p": 0.95, "top_k": -1, "max_tokens": 4096}
PAPER_SAMPLING: dict[str, Any] = {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "max_tokens": 32_768}
_DEFAULT_SAMPLES = 4  # Samples for each problem without --suite.
_PAPER_OTHER_SAMPLES = 8  # With --suite paper, for other files. The paper reports avg@8 on its composed test set.


def default_samples(name: str, *, paper: bool) -> int:
    if not paper:
        return _DEFAULT_SAMPLES
    return (CATALOGUE[name].paper_samples if name in CATALOGUE else None) or _PAPER_OTHER_SAMPLES


def title_of(name: str) -> str:
    return CATALOGUE[name].title if name in CATALOGUE else name
