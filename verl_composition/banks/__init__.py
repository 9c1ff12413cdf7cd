"""Banks: how Seeds are stored, and how copies of one problem are merged."""
