"""The selection policies, which decide what the curriculum draws next."""
