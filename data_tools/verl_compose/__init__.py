"""The `verl-compose` command: reads seeds, analyses them, writes parquet, evaluates and reports."""
