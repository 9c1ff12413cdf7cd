"""One module for each value of `composition.reward`, because a path is all that reaches verl's reward workers."""
