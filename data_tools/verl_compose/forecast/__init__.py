"""What composing would do for a model, measured before a run."""
