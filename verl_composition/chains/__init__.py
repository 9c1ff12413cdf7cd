"""The nouns, and how Chains are linked, worded and stored. Plain Python and pyarrow."""
