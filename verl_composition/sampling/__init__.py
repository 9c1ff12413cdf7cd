"""Dynamic sampling, free of any trainer: outcomes, the filter, top-ups, prompt sources and diagnosis."""
