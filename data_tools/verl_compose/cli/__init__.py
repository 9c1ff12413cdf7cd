"""The `verl-compose` command: flags, and all that is printed."""

from verl_compose.cli.app import main

__all__ = ["main"]
