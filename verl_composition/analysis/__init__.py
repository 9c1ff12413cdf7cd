"""From rows to a bank of analysed seeds. `seeds/` cleans the rows, and `rules/` finds their heads and sites."""
