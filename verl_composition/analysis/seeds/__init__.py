"""Finds the problem and the answer in each row, cleans them, and says why a row cannot be used."""
