"""From Banks to a training file: which Seeds take part, and which Chains are drawn from them."""
