"""From anybody's rows to a Bank: sources -> tables -> copies -> merged, analysed Seeds."""

from verl_compose.seeds.load import Reading, load_bank, load_seeds

__all__ = ["Reading", "load_bank", "load_seeds"]
