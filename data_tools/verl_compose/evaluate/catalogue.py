"""The named benchmarks, and the settings that the paper evaluates with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    title: str
    hub: str
    split: str
    problems: int
    paper_samples: int | None
    """None for a benchmark that the paper does not report."""
    config: str | None = None
    domain: str = "math"


CATALOGUE = {
    "aime24": Entry("AIME24", "HuggingFaceH4/aime_2024", "train", 30, 32),
    "aime25": Entry("AIME25", "math-ai/aime25", "test", 30, 32),
    "beyond_aime": Entry("BeyondAIME", "ByteDance-Seed/BeyondAIME", "test", 100, 8),
    "imo_answerbench": Entry("IMO-AnswerBench", "OpenEvals/IMO-AnswerBench", "train", 400, 4),
    "gpqa_diamond": Entry("GPQA-Diamond", "Idavidrein/gpqa", "train", 198, 8, "gpqa_diamond", "general"),
    "mmlu_pro": Entry("MMLU-Pro", "TIGER-Lab/MMLU-Pro", "test", 12_032, 1, domain="general"),
    "math500": Entry("MATH-500", "HuggingFaceH4/MATH-500", "test", 500, None),
}
PAPER_SUITE = tuple(name for name, entry in CATALOGUE.items() if entry.paper_samples)
PAPER_AVERAGES = {
    "Math average": tuple(name for name in PAPER_SUITE if CATALOGUE[name].domain == "math"),
    "General average": tuple(name for name in PAPER_SUITE if CATALOGUE[name].domain == "general"),
    "Overall": PAPER_SUITE,
}


def title_of(name: str) -> str:
    return CATALOGUE[name].title if name in CATALOGUE else name
