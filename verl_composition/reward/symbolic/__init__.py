"""What exact arithmetic cannot decide goes to sympy, in worker processes that can be killed."""
