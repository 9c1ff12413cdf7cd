"""The one reader of answers: boxes, LaTeX, forms, units, exact arithmetic and number words."""
