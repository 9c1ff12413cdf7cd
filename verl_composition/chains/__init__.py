"""Seeds and Chains, and how Chains are linked, worded and recorded. Needs only plain Python and pyarrow."""

MAX_DEPTH = 24
"""The most problems that one prompt may hold."""
