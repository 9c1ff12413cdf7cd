"""The paper's experiment in miniature, on a real learner. See docs/results.md."""
