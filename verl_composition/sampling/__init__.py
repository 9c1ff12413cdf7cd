"""Dynamic sampling, which keeps drawing prompts until a batch is full of groups that are partly right.

Nothing here imports a trainer. Start with filter.py, which judges one group, and step.py, which fills one batch.
"""
