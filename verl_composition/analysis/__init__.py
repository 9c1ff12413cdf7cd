"""From rows to a bank. Start at `prepare.py`: `seeds/` cleans the rows, and `rules/` finds their heads and sites."""
