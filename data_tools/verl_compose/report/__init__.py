"""Training logs and evaluation results as one page, and as tables for the terminal."""
