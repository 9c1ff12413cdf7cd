"""The nouns, and how Chains are linked, worded and recorded. Plain Python and pyarrow."""

MAX_DEPTH = 24
