"""Saved state: plain data with a version."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.formats import Format

State = dict[str, Any]


@contextmanager
def reading(state: object, kind: Format, what: str) -> Iterator[None]:
    """Check the version of `state`, and turn any fault that the block finds in it into one message."""
    remedy = "Resume from another checkpoint, or start the curriculum afresh."
    if not isinstance(state, Mapping) or not isinstance(state.get("version"), int):
        raise CompositionError(f"The saved state of {what} is not what `state_dict` returns. {remedy}")
    kind.require_readable(state["version"], f"The saved state of {what}")
    try:
        yield
    except CompositionError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise CompositionError(f"The saved state of {what} is damaged ({error!r}). {remedy}") from error
