"""The reward functions that verl loads by path: one for each value of `composition.reward`, and a wrapper."""
