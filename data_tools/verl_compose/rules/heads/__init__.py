"""Defines integers from a Seed's answer."""

from verl_compose.rules.heads.kinds import head_fault, heads_for

__all__ = ["head_fault", "heads_for"]
