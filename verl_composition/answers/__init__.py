"""Reads answers for the reward and the analysis: boxes, LaTeX, forms, units, exact arithmetic and number words."""
