"""The one exception for input that the user can correct."""


class CompositionError(ValueError):
    """Bad input or settings. The message names the cause and the remedy, so it is shown without a traceback."""
