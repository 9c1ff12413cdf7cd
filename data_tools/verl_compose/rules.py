"""The rule-based analyser, to which an analyser of your own can leave the rows that it does not know."""

from verl_composition.analysis.rules import analyse

__all__ = ["analyse"]
