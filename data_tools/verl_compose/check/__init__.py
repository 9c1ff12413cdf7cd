"""Reading finished files: `check` and `show`."""
