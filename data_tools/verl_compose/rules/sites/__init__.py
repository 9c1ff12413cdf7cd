"""Finds the constants of a problem that a symbol can replace."""

from verl_compose.rules.sites.context import read_context
from verl_compose.rules.sites.selection import replaceable, sites_for

__all__ = ["read_context", "replaceable", "sites_for"]
