"""Finds the constants of a problem that a symbol can replace."""
