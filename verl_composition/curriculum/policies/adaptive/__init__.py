"""The adaptive policy. docs/curriculum.md explains how it decides, and `policy.py` is the file to start with."""
